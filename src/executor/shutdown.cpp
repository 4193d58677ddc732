// SHUTDOWN. It has three steps, and several threads may be in the first two at once.
//
// 1. Close the lanes. Each lane's limits say "ending", and its ring is interrupted, so a submitter
//    from outside has either published by now or will be refused. No flag is checked after
//    publishing, so a frozen submitter holds up nothing and a refused task was never in the queue.
// 2. Finish the work. Only a task or callback that is not yet settled can still submit, so once
//    all lanes are drained at one moment they stay so. Permits are not waited for: when only they
//    are left, what does not fit beside them is dropped, and is refused from then on.
// 3. Stop and join the threads.
//
// The caller of `shutdown` runs no user code, so nothing can keep it past its grace. A task cannot
// wait for itself, so an executor that is destroyed by one of its own leaves steps 2 and 3 to a
// callback thread.

#include "executor/core.hpp"
#include "executor/drain.hpp"
#include "lane/complete.hpp"
#include "lane/current_task.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

namespace bulkhead::detail {
namespace {

// Calls `action(lock)` under the lane's lock, and leaves any user code to the callback threads.
template <class Action>
void change_lane(LaneState& lane, Action action) noexcept {
  EndedTasks ended(lane);
  action(LaneLock(lane, ended.list()));
  ended.hand_off();
}

void close_lane(LaneState& lane, const LaneLock& lock, Closure closure) noexcept {
  LaneLimits limits = lane.queue().limits();
  limits.ending = 1;
  limits.sealed |= closure >= Closure::follow_ups ? 1 : 0;
  limits.ended |= closure >= Closure::continuations ? 1 : 0;
  lock->set_limits(limits);
}

void resume(LaneState& lane, const LaneLock& lock) noexcept {
  if (LaneLimits limits = lane.queue().limits(); limits.paused != 0) {
    limits.paused = 0;
    lock->set_limits(limits);
  }
}

// Drops the entries that only a held permit could unblock, a few lanes at a time: what it drops may
// set tasks going that release other permits.
class PermitUnblocker {
 public:
  explicit PermitUnblocker(Lanes lanes) noexcept : lanes_(lanes) {}

  /// Gives how many it dropped.
  std::size_t step() noexcept {
    // One lane at first and then ever more, so that thousands of lanes take dozens of steps.
    const std::size_t enough = changed_lanes_ + 1 + changed_lanes_ / 4;
    std::size_t dropped = 0;
    for (std::size_t seen = 0; seen < lanes_.size() && changed_lanes_ < enough; ++seen) {
      LaneState& lane = *lanes_[next_++ % lanes_.size()];
      if (const std::int64_t held = lane.quiescence().held_by_permits(); held > 0) {
        change_lane(lane, [&](const LaneLock& lock) { dropped += unblock(lane, lock, held); });
      }
    }
    return dropped;
  }

 private:
  std::size_t unblock(LaneState& lane, const LaneLock& lock, std::int64_t held) noexcept {
    LaneLimits limits = lane.queue().limits();
    std::size_t dropped =
        lock->drop_heavier_than(lane.settings().max_concurrency() - held, Reason::closed);
    if (dropped == 0 && limits.fair != 0) {
      dropped = lock->unblock_keys(Reason::closed);
    }
    // What is left fits beside the permits, or is a continuation, which may be what releases one.
    const std::int64_t needed = held + lock->heaviest_waiting();
    if (dropped > 0 || needed > limits.open_slots() ||
        (limits.starved == 0 && !lane.room_waiters().empty())) {
      limits.slots = std::max(needed, limits.open_slots());
      ++changed_lanes_;
      limits.starved = 1;  // Or a callback that submits its task again would never let this end.
      lock->set_limits(limits);
    }
    return dropped;
  }

  Lanes lanes_;
  std::size_t next_ = 0;
  std::size_t changed_lanes_ = 0;
};

bool has_running_task(LaneState& lane) noexcept {
  return lane.metrics().occupancy().slots > lane.quiescence().held_by_permits() ||
         lane.metrics().overrunning() > 0;
}

}  // namespace

// Waits for the callback threads to finish what is queued, but not for user code that is slow.
void Core::wait_for_callbacks() noexcept {
  while (clock().is_manual() && callback_pool().serve_one_here()) {
  }
  constexpr Nanos longest_wait = 500 * millisecond;
  constexpr Nanos longest_pause = 50 * millisecond;
  const Nanos give_up = now() + longest_wait;
  std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
  for (Nanos progress_at = now(); now() < std::min(give_up, progress_at + longest_pause);) {
    std::int64_t unreported = 0;
    for (const auto& lane : lanes_) {
      unreported += lane->queue().unreported();
    }
    if (unreported == 0) {
      return;
    }
    progress_at = unreported < fewest ? now() : progress_at;
    fewest = std::min(fewest, unreported);
    EventCount().wait(now() + millisecond / 4, [] { return false; });
  }
}

std::size_t Core::reset() {
  std::vector<TaskList> ended(lanes_.size());
  stats_reader_.prepare_restart();
  std::size_t dropped = 0;
  for (const auto& lane : lanes_) {
    dropped += LaneLock(*lane, ended[lane->spec().index])->drop_pending(Reason::reset);
  }
  stats_reader_.restart(router_.bad_routes());
  bulk_drop_.finish(ended);
  return dropped;
}

std::size_t Core::close_lanes(Closure closure) noexcept {
  std::size_t dropped = 0;
  for (const auto& lane : lanes_) {
    change_lane(*lane, [&](const LaneLock& lock) {
      close_lane(*lane, lock, closure);
      dropped += lock->end_delays(Reason::closed);
      resume(*lane, lock);
    });
  }
  return dropped;
}

// If every worker is idle or waits on the executor itself, a number that changes with any progress.
std::optional<std::uint64_t> Core::standstill() noexcept {
  for (const Worker& worker : threads_.workers()) {
    if (worker.activity().read().kind != Activity::Kind::idle && !worker.is_waiting()) {
      return std::nullopt;
    }
  }
  std::uint64_t progress = 0;
  for (const auto& lane : lanes_) {
    progress += lane->queue().accepted_weight() + lane->queue().progress().released;
  }
  return progress;
}

bool Core::finish_work(Nanos until, std::size_t& dropped) noexcept {
  // Tasks that wait for the permits keep their lanes from ever being drained. A standstill shows
  // them, once it has lasted longer than a thread takes to wake. After that it is expected.
  Nanos look_every = 100 * millisecond;
  std::optional<std::uint64_t> earlier;
  PermitUnblocker unblocker(lanes_);
  for (bool has_ended = false;;) {
    const bool is_blocked = wait_until_drained(lanes_, Leftover::held_permits_and_pending,
                                               std::min(until, clock().now() + look_every));
    if (is_blocked && wait_until_drained(lanes_, Leftover::held_permits, 0)) {
      if (std::exchange(has_ended, true)) {
        return true;
      }
      close_lanes(Closure::continuations);  // Any thread may have added one just before this.
      continue;
    }
    if (clock().now() >= until) {
      return false;
    }
    if (is_blocked) {
      dropped += unblocker.step();
    } else if (const auto latest = standstill();
               std::exchange(earlier, latest) == latest && latest) {
      const std::size_t count = unblocker.step();
      look_every = count > 0 ? millisecond : look_every;
      dropped += count;
    }
  }
}

void Core::stop_threads() noexcept {
  const std::lock_guard lock(stop_mutex_);
  join_threads();
}

void Core::join_threads() noexcept {
  begin_stopping_threads();
  threads_.join();
  io_loops_.stop();
  timers().stop();
  timer_thread_.reset();
  callback_pool().stop();
  ThreadContext::trim_caches();
  trimmer_.detach();
  registration_.leave();
}

void Core::shutdown() noexcept {
  close_lanes(Closure::outsiders);
  std::size_t dropped = 0;
  finish_work(never, dropped);
  stop_threads();
}

ShutdownReport Core::shutdown(Nanos until) {
  ShutdownReport report;
  report.dropped = close_lanes(Closure::outsiders);
  if (finish_work(until, report.dropped)) {
    stop_threads();
    return report;
  }
  std::vector<bool> is_running(lanes_.size());
  close_lanes(Closure::follow_ups);
  for (const auto& lane : lanes_) {
    change_lane(*lane, [&](const LaneLock& lock) {
      report.dropped += lock->drop_unstarted(Reason::closed);
    });
    is_running[lane->spec().index] = has_running_task(*lane);
  }
  stop_running_tasks();
  wait_for_callbacks();
  // A worker that is between two tasks settles in a moment, and one in a callback does not.
  const Nanos moment = clock().is_manual() ? 0 : now() + 20 * millisecond;
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    if (is_running[index] ||
        !wait_until_drained(lanes().subspan(index, 1), Leftover::held_permits, moment)) {
      report.stuck.push_back(*lanes_[index]->spec().name);
    }
  }
  registration_.leave();
  return report;
}

void Core::stop_running_tasks() noexcept {
  begin_stopping_tasks();
  for (const auto& lane : lanes_) {
    change_lane(*lane, [](const LaneLock& lock) { lock->request_stop_of_all(); });
  }
}

void Core::dispose() {
  std::vector<TaskList> ended(lanes_.size());
  for (const auto& lane : lanes_) {
    const LaneLock lock(*lane, ended[lane->spec().index]);
    close_lane(*lane, lock, Closure::follow_ups);
    lock->drop_unstarted(Reason::closed);
  }
  stop_running_tasks();
  bulk_drop_.finish(ended);
  shutdown();
}

void Core::shut_down_later() noexcept {
  if (stops_threads()) {
    return;  // From a stop hook: the thread that is joining finishes the job.
  }
  close_lanes(Closure::outsiders);
  if (clock().is_manual()) {  // Whoever is driving it keeps it alive.
    manual_driver_.finish_when_idle([this] { shutdown(); });
    return;
  }
  self_ = share();
  callback_pool().run_last([this] {
    const std::shared_ptr<Core> last_use = std::move(self_);
    std::size_t dropped = 0;
    finish_work(never, dropped);
    // A thread that was already in `shutdown` may hold the lock, and be waiting to join this one.
    if (const std::unique_lock lock(stop_mutex_, std::try_to_lock); lock.owns_lock()) {
      join_threads();
    }
  });
}

}  // namespace bulkhead::detail
