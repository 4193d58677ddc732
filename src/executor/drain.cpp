#include "executor/drain.hpp"

#include "lane/complete.hpp"
#include "waiting/spin_policy.hpp"

#include <optional>

namespace bulkhead::detail {
namespace {

// If the lane is drained, a total of what it has settled. What has ended is read first and never
// overtakes what has begun, so if the two agree, they agreed when it was read.
std::optional<std::uint64_t> drained_at(LaneState& lane, Leftover allowed) noexcept {
  const Quiescence& quiescence = lane.quiescence();
  const std::uint64_t work = allowed == Leftover::nothing ? quiescence.work_ended() : 0;
  const std::uint64_t settled = quiescence.settled();
  // A permit that this misses was granted after `settled` was read, so the queue is ahead.
  const std::int64_t held = quiescence.held_by_permits();
  if (lane.queue().has_delayed()) {
    return std::nullopt;
  }
  if (settled == lane.queue().accepted_weight()) {
    const bool is_drained =
        allowed != Leftover::nothing || (held == 0 && work == quiescence.work_begun());
    return is_drained ? std::optional(settled + work) : std::nullopt;
  }
  if (allowed != Leftover::held_permits_and_pending || held <= 0) {
    return std::nullopt;
  }
  EndedTasks granted(lane);
  std::optional<std::uint64_t> total;
  {
    const LaneLock lock(lane, granted.list());
    lock->pull_all();
    if (quiescence.settled() == lock->granted_weight()) {
      total = lock->granted_weight();
    }
  }
  granted.hand_off();
  return total;
}

std::optional<std::uint64_t> wait_for_lane(LaneState& lane, Leftover allowed,
                                           Nanos until) noexcept {
  std::optional<std::uint64_t> total;
  const auto ready = [&] {
    total = total ? total : drained_at(lane, allowed);
    return total.has_value();
  };
  if (lane.clock().is_manual()) {
    lane.runtime().drive(until, ready);
  } else {
    spin_then_sleep(until, ready, [&] { lane.quiescence().wait(until, ready); });
  }
  return total;
}

}  // namespace

// A task may post to a lane that has already been seen drained. The totals only grow, so if a
// second pass finds every lane drained with the same sum, nothing happened anywhere between the
// two.
bool wait_until_drained(Lanes lanes, Leftover allowed, Nanos until) noexcept {
  run_pending_callbacks();
  for (std::optional<std::uint64_t> previous;;) {
    std::uint64_t sum = 0;
    for (const auto& lane : lanes) {
      const auto total = wait_for_lane(*lane, allowed, until);
      if (!total) {
        return false;
      }
      sum += *total;
    }
    if (lanes.size() == 1 || sum == previous) {
      return true;
    }
    if (previous && lanes.front()->clock().now() >= until) {
      return false;
    }
    previous = sum;
  }
}

}  // namespace bulkhead::detail
