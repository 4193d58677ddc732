#include "lane/worker.hpp"

#include <algorithm>
#include <cassert>

namespace bulkhead::detail {

// `tasks` is how many a sample stands for, if one has just been taken.
unsigned Worker::choose_shift(LaneState& lane, Nanos time, std::uint64_t tasks) noexcept {
  const unsigned shift = lane.metrics().shift_for_rate(time);
  if (!is_shared() || lane.clock().is_manual()) {
    return shift;
  }
  // A fast lane is sampled already, and is no reason to time fewer of another's tasks. After a
  // pause it looks slow, while its queued samples still stand for many tasks each.
  const unsigned shared_shift = sampler_.update(time, [this] { return slow_lanes_tasks_; });
  if (shift == 0 && tasks > 0) {
    slow_lanes_tasks_ += std::min(tasks, std::uint64_t{1} << shared_shift);
    sampler_.note_sample();
  }
  return std::max(shift, shared_shift);
}

void Worker::note_timed_task(LaneState& lane, unsigned shift, Nanos start, Nanos end) noexcept {
  constexpr Nanos worth_timing = 20 * microsecond;  // Timing adds under 1% to a task this long.
  last_run_time_ = end - start;
  last_end_ = end;
  const unsigned next = choose_shift(lane, end, std::uint64_t{1} << shift);
  lane.metrics().set_sample_shift(last_run_time_ >= worth_timing ? 0 : next);
}

void Worker::review_sampling(LaneState& lane, Nanos time) noexcept {
  if (lane.metrics().is_shift_stale(time)) {
    lane.metrics().set_sample_shift(choose_shift(lane, time, 0));
  }
}

void Worker::begin_wait(BlockedWait& wait) noexcept {
  // Most waits are over by then, and the detector never sees them.
  constexpr Nanos first_check = 5 * millisecond;
  assert(!is_waiting());
  wait.since = now();
  wait_.store(&wait);
  if (wait.lane != nullptr) {
    wait.lane->runtime().deadlock_alarm().arm(wait.since + first_check);
  }
}

void Worker::end_wait() noexcept {
  const std::lock_guard lock(wait_mutex_);
  wait_.store(nullptr);
}

BlockedWait* Worker::try_pin_wait() noexcept {
  if (!is_waiting() || !wait_mutex_.try_lock()) {
    return nullptr;
  }
  BlockedWait* wait = wait_.load();
  if (wait == nullptr) {
    unpin_wait();
  }
  return wait;
}

}  // namespace bulkhead::detail
