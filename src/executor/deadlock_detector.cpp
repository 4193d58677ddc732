#include "executor/deadlock_detector.hpp"

#include "lane/complete.hpp"
#include "lane/find_place.hpp"
#include "results/promise.hpp"

#include <algorithm>
#include <functional>

namespace bulkhead::detail {
namespace {

bool expires(Task& entry) noexcept {
  const TaskControl* control = TaskControl::from(&entry);
  return control != nullptr && (control->start_by != never || control->cancelled.load());
}

}  // namespace

DeadlockDetector::DeadlockDetector(Runtime& runtime, Lanes lanes, std::deque<Worker>& workers)
    : runtime_(runtime), workers_(workers), held_(lanes.size()) {
  waits_.reserve(workers.size());
  unvisited_.reserve(workers.size());
  to_visit_.reserve(workers.size());
  stuck_in_lane_.reserve(workers.size());
}

Nanos DeadlockDetector::check(Nanos time) noexcept {
  // A cycle can also close without a new wait, as when a heavy task reaches the head of a queue.
  constexpr Nanos recheck_after = 25 * millisecond;
  pin_waits();
  // A timed wait for room ends by itself, so others can outwait it. But in its own lane it may be
  // in vain, and is then refused without delay.
  for (const bool with_timed : {false, true}) {
    find_stuck(with_timed);
    while (end_one_cycle()) {
      refine();
    }
  }
  for (const Wait& wait : waits_) {
    held_[wait.lane] = {};
    wait.worker->unpin_wait();
  }
  waits_.clear();
  return std::ranges::any_of(workers_, &Worker::is_waiting) ? time + recheck_after : never;
}

void DeadlockDetector::pin_waits() noexcept {
  for (Worker& worker : workers_) {
    if (BlockedWait* blocked = worker.try_pin_wait()) {
      const Worker& leader = worker.leader();
      waits_.push_back(
          {&worker, blocked, leader.task(), worker.activity().read().lane, leader.slots()});
    }
  }
  std::ranges::sort(waits_, std::less{}, &Wait::task);
}

void DeadlockDetector::find_stuck(bool with_timed) noexcept {
  for (Wait& wait : waits_) {
    const BlockedWait& blocked = *wait.blocked;
    const bool may_be_endless = !blocked.is_timed || (with_timed && blocked.room != nullptr &&
                                                      blocked.lane->spec().index == wait.lane);
    wait.is_stuck =
        may_be_endless && !blocked.is_deadlocked && !wait.worker->leader().is_replaceable();
    wait.target = {};
    if (wait.is_stuck) {
      // In a fair lane, any slot that a stuck task holds may be the one that keeps its key waiting.
      // So may a task that overran, which holds no slot and still counts against its key.
      LaneState& lane = *blocked.lane;
      const LaneLimits limits = lane.queue().limits();
      wait.target.blocking_weight =
          lane.locked().fair_order() != nullptr
              ? static_cast<int>(limits.slots) + static_cast<int>(lane.metrics().overrunning())
              : lane.workers().heaviest();
    }
  }
  refine();
}

// What blocks a task in a fair lane depends on which waits are stuck, so it looks again when any is
// freed.
void DeadlockDetector::refine() noexcept {
  free_what_can_end();
  do {
    for (Wait& wait : waits_) {
      if (wait.is_stuck) {
        inspect(wait);
      }
    }
  } while (free_what_can_end());
}

bool DeadlockDetector::free_what_can_end() noexcept {
  bool has_freed = false;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    count_held();
    for (Wait& wait : waits_) {
      if (wait.is_stuck && can_end(wait)) {
        wait.is_stuck = false;
        has_changed = has_freed = true;
      }
    }
  }
  return has_freed;
}

void DeadlockDetector::count_held() noexcept {
  held_shared_workers_ = 0;
  for (const Wait& wait : waits_) {
    held_[wait.lane] = {};
  }
  for (auto wait = waits_.begin(); wait != waits_.end(); ++wait) {
    if (!wait->is_stuck) {
      continue;
    }
    Held& held = held_[wait->lane];
    const Worker& worker = *wait->worker;
    // The helpers of a weighted task may wait too, and its slots count once.
    const bool is_counted =
        wait->slots > 1 && std::any_of(waits_.begin(), wait, [&](const Wait& other) {
          return other.is_stuck && &other.worker->leader() == &worker.leader();
        });
    held.slots += is_counted ? 0 : wait->slots;
    if (worker.is_shared()) {
      ++held.shared_workers;
      ++held_shared_workers_;
    } else if (worker.home()->workers().is_on_duty(worker.index())) {
      ++held.own_workers;
    }
  }
}

bool DeadlockDetector::can_end(const Wait& wait) const noexcept {
  const BlockedWait& blocked = *wait.blocked;
  if (blocked.future != nullptr && is_ready(*blocked.future)) {
    return true;
  }
  const bool lacks_thread = wait.target.needs_thread && lacks_threads(*blocked.lane);
  return !awaits_stuck_task(wait) &&
         !(wait.target.is_queued && (lacks_thread || lacks_slots(wait)));
}

bool DeadlockDetector::awaits_stuck_task(const Wait& wait) const noexcept {
  const Task* target = wait.blocked->future;
  return target != nullptr &&
         std::ranges::any_of(std::ranges::equal_range(waits_, target, std::less{}, &Wait::task),
                             &Wait::is_stuck);
}

bool DeadlockDetector::lacks_threads(LaneState& lane) const noexcept {
  const Held& held = held_[lane.spec().index];
  const bool can_borrow = lane.workers().borrows() &&
                          held_shared_workers_ < runtime_.shared_pool().size() &&
                          held.shared_workers < static_cast<int>(lane.queue().limits().slots);
  return held.own_workers >= lane.workers().on_duty() && !can_borrow;
}

bool DeadlockDetector::lacks_slots(const Wait& wait) const noexcept {
  LaneState& lane = *wait.blocked->lane;
  const std::int64_t kept =
      held_[lane.spec().index].slots + (lacks_threads(lane) ? wait.target.ready_weight : 0);
  return wait.target.needs_slots &&
         wait.target.blocking_weight >
             static_cast<std::int64_t>(lane.queue().limits().slots) - kept;
}

void DeadlockDetector::inspect(Wait& wait) noexcept {
  LaneState& lane = *wait.blocked->lane;
  const RoomWaiters::Waiter* room = wait.blocked->room;
  Target& target = wait.target = {.is_queued = false};
  if (!LaneLock::try_lock_mutex(lane)) {
    return;
  }
  EndedTasks granted(lane);
  {
    const LaneLock lock(lane, granted.list(), std::adopt_lock);
    Task* first = lock->first_pending();
    const bool is_fair = lane.queue().limits().fair != 0;
    if (is_fair) {
      target.blocking_weight = max_slots + 1;
    } else if (first != nullptr) {
      target.blocking_weight = expires(*first) ? 0 : TaskHeader::of(*first).weight();
    } else if (room != nullptr) {
      target.blocking_weight = room->weight();
    }
    if (room != nullptr) {
      inspect_room(wait);
    } else if (lock->has_keys() && !lacks_slots(wait)) {
      target.blocking_weight = max_slots + 1;  // Strands outlast their lane's fairness.
    }
    // The queue may be long, so it is read only if the lane's head cannot move.
    if (lacks_threads(lane) || lacks_slots(wait)) {
      lock->for_each_unstarted(
          [&](Task& entry, bool is_pending) { inspect_entry(wait, entry, is_pending); });
    }
    if (is_fair && room != nullptr) {
      target.is_queued = target.is_queued && is_blocked_fairly(wait, *wait.blocked->entry);
    }
  }
  granted.hand_off();
}

void DeadlockDetector::inspect_entry(Wait& wait, Task& entry, bool is_pending) noexcept {
  Target& target = wait.target;
  const auto is_blocked = [&] {
    return target.blocking_weight <= max_slots || is_blocked_fairly(wait, entry);
  };
  if (!is_pending && !expires(entry)) {
    target.ready_weight += TaskHeader::of(entry).weight();
  }
  if (wait.blocked->room != nullptr) {
    target.is_queued = target.is_queued && !(is_pending && (expires(entry) || !is_blocked()));
  } else if (users_task(entry) == wait.blocked->future) {
    const TaskControl* control = TaskControl::from(&entry);
    target.is_queued = !expires(entry);
    target.needs_thread = control == nullptr || !control->is_permit;
    target.needs_slots = is_pending && is_blocked();
  }
}

// The closed gate keeps room from appearing, and the waiters' lock keeps it from being taken.
void DeadlockDetector::inspect_room(Wait& wait) noexcept {
  LaneState& lane = *wait.blocked->lane;
  RoomWaiters::Waiter& waiter = *wait.blocked->room;
  wait.target.needs_thread = false;
  const auto waiters_lock = lane.room_waiters().try_lock();
  if (!waiters_lock || waiter.is_over() || lane.queue().unreported() != 0 ||
      lane.queue().has_delayed()) {
    return;
  }
  if (lane.queue().limits().fair != 0) {
    wait.target.is_queued = !waiter.try_out_of_turn();
    return;
  }
  // A task may overtake a blocked caller that is waiting for slots which stuck tasks hold.
  const int left = lane.settings().max_concurrency() - held_[lane.spec().index].slots;
  const bool has_overtaken = waiter.weight_in_front() > left && waiter.try_out_of_turn();
  wait.target.is_queued = !has_overtaken && is_full(lane, waiter.weight());
}

bool DeadlockDetector::is_blocked_fairly(const Wait& waiter, Task& entry) noexcept {
  LaneState& lane = *waiter.blocked->lane;
  // If every slot that is out belongs to a stuck task or one that lacks a thread, none comes back.
  if (lacks_threads(lane) && lane.queue().limits().paused == 0 &&
      lane.locked().fair_order()->reserved_until() == never &&
      held_[lane.spec().index].slots + waiter.target.ready_weight == lane.queue().read().held) {
    return true;
  }
  const DetailedControl* task = DetailedControl::from(TaskControl::from(&entry));
  const std::int64_t left = lane.settings().max_concurrency() - held_[lane.spec().index].slots;
  if (lane.locked().fair_order()->is_behind_heavy(entry, left)) {
    return true;
  }
  if (task == nullptr) {
    return TaskHeader::of(entry).weight() > left;
  }
  stuck_in_lane_.clear();
  for (const Wait& wait : waits_) {
    if (wait.is_stuck && wait.lane == lane.spec().index && wait.worker->fair_task() != nullptr) {
      stuck_in_lane_.push_back(wait.worker->fair_task());
    }
  }
  // A task needs a place, even beside free slots, while another of its strand runs.
  const auto has_its_strand = [&](const DetailedControl* each) {
    return each->has_strand && each->strand == task->strand && each->key() == task->key();
  };
  if (&entry == waiter.blocked->entry && task->has_strand &&
      std::ranges::any_of(stuck_in_lane_, has_its_strand)) {
    return true;
  }
  return lane.locked().fair_order()->is_blocked(*task, left, stuck_in_lane_);
}

bool DeadlockDetector::depends_on(const Wait& wait, const Wait& other) const noexcept {
  LaneState& lane = *wait.blocked->lane;
  if (!wait.target.is_queued) {
    return other.task != nullptr && other.task == wait.blocked->future;
  }
  const bool is_in_lane = other.lane == lane.spec().index;
  const bool could_serve = is_in_lane || (other.worker->is_shared() && lane.workers().borrows() &&
                                          held_shared_workers_ == runtime_.shared_pool().size());
  return (could_serve && lacks_threads(lane)) ||
         (is_in_lane && other.slots > 0 && lacks_slots(wait));
}

// A stuck wait may only be waiting for a cycle. So this starts from each wait in turn and strikes
// out all that depend on it. The last one that it starts from depends on nothing outside its own
// cycle.
bool DeadlockDetector::end_one_cycle() noexcept {
  unvisited_.clear();
  for (Wait& wait : waits_) {
    if (wait.is_stuck) {
      unvisited_.push_back(&wait);
    }
  }
  // Within a cycle it starts from a timed wait, or else from the newest.
  std::ranges::sort(unvisited_, {}, [](const Wait* wait) {
    return std::pair(wait->blocked->is_timed, wait->blocked->since);
  });
  Wait* victim = nullptr;
  while (!unvisited_.empty()) {
    victim = unvisited_.back();
    unvisited_.pop_back();
    for (to_visit_.push_back(victim); !to_visit_.empty();) {
      const Wait& visited = *to_visit_.back();
      to_visit_.pop_back();
      std::erase_if(unvisited_, [&](Wait* wait) {
        return depends_on(*wait, visited) && (to_visit_.push_back(wait), true);
      });
    }
  }
  if (victim == nullptr) {
    return false;
  }
  victim->is_stuck = false;
  victim->blocked->is_deadlocked = true;
  if (victim->blocked->room != nullptr) {
    victim->blocked->room->interrupt();
  } else {
    interrupt_waiter(*victim->blocked->future);
  }
  return true;
}

}  // namespace bulkhead::detail
