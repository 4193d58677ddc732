#include "lane/serving.hpp"

#include "lane/endings.hpp"
#include "lane/section.hpp"
#include "lane/timing.hpp"
#include "results/promise.hpp"
#include "workers/context_scope.hpp"

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {
namespace {

// Runs the body and destroys the captures. Gives what the body threw.
[[gnu::always_inline]] inline std::exception_ptr run_body(LaneCore& lane, Worker& worker,
                                                          Task& task, Label label,
                                                          const std::stop_token* token) noexcept {
  const int seats = helper_seats(lane, worker, label.weight());
  const Nanos start = label.timed() ? note_start(lane, worker, label) : 0;
  std::exception_ptr thrown;
  const auto run = [&] {
    if (seats > 0 && !lane.scouting.load()) {
      lane.parker.notify();
    }
    try {
      task.ops->run(task, token);
    } catch (...) {
      thrown = std::current_exception();
    }
    exit_if_inherited(lane.host);
  };
  if (seats > 0) {
    worker.arena.run_parallel(seats, lane.host.context, std::cref(run));
  } else {
    run();
  }
  if (thrown) {
    task.ops->discard(task);
  }
  worker.running = nullptr;
  if (label.timed()) {
    note_run(lane, worker, label, start);
  }
  return thrown;
}

// Any permits that this grants have their callbacks run by `aftermath`.
[[gnu::always_inline]] inline void free_slots(LaneCore& lane, int weight,
                                              Aftermath& aftermath) noexcept {
  if (lane.queue.free(weight)) {
    lane.room.notify();
  } else {
    Section(aftermath).free(weight);
  }
}

// Gives the weight that is left to free, as `execute` does.
[[gnu::always_inline]] inline int conclude(LaneCore& lane, Task& task, int weight, Reason reason,
                                           std::exception_ptr thrown,
                                           Aftermath& aftermath) noexcept {
  lane.counters.note_end(weight);
  const bool has_owner = reason != Reason::none || future_of(task) != nullptr;
  if (has_owner) {
    free_slots(lane, weight, aftermath);
  }
  if (aftermath.empty()) [[likely]] {
    deliver(lane, task, reason, std::move(thrown));
  } else {
    const DeferredGrants grants(aftermath);  // Its callback may wait for work behind them.
    deliver(lane, task, reason, std::move(thrown));
  }
  return has_owner ? 0 : weight;
}

// Counts the outcome of a body that ran.
Reason count_outcome(LaneCore& lane, bool threw, bool timed_out) noexcept {
  const Reason reason = timed_out ? Reason::timed_out : threw ? Reason::threw : Reason::none;
  if (reason != Reason::none) {
    lane.counters.failed.count(reason);
  }
  return reason;
}

// Null if the task must be listed under the lock.
Tray* tray_for(LaneCore& lane, const Worker& worker, const Watched& watched) noexcept {
  return worker.is_shared() || watched.has_token() ? nullptr : &lane.trays[worker.index];
}

// Makes a running task reachable by its timeout and by the end of a grace. Gives its time limit.
Nanos enlist(LaneCore& lane, Worker& worker, Watched& watched) noexcept {
  const Nanos limit = watched.timeout != never ? watched.run_limit(now()) : watched.deadline;
  watched.worker = &worker;
  watched.deadline = limit;
  if (Tray* tray = tray_for(lane, worker, watched)) {
    tray->running.store(&watched);
  } else {
    const std::lock_guard lock(lane.mutex);
    if (watched.has_token()) {
      lane.stoppable.push(watched);
    }
    if (limit != never) {
      lane.timers.schedule(watched, limit);
    }
  }
  if (!lane.rings_by(limit)) {
    lane.arm(alarm_time(recently(), limit));
  }
  if (watched.has_token() && lane.host.grace_over.load()) {
    watched.extras->source.request_stop();
  }
  return limit;
}

// False if the timekeeper got there first.
bool discharge(LaneCore& lane, Watched& watched) noexcept {
  if (Tray* tray = tray_for(lane, *watched.worker, watched);
      tray != nullptr && tray->running.exchange(nullptr) != nullptr) {
    return true;
  }
  const std::lock_guard lock(lane.mutex);
  if (watched.overran) {
    return false;
  }
  TimerWheel::cancel(watched);
  if (watched.has_token()) {
    lane.stoppable.remove(watched);
  }
  return true;
}

// Its future is ready already, and the notifier has the callback.
void end_overrun(LaneCore& lane, Worker& worker, Watched& watched, int weight,
                 Aftermath& aftermath) noexcept {
  count_outcome(lane, false, true);
  lane.counters.overrunning.fetch_sub(1, relaxed);
  if (watched.slots_returned) {
    worker.arena.set_disbanded(false);
    lane.counters.surplus.fetch_sub(1);
    lane.spares_on_duty.fetch_sub(1);
  } else {
    lane.counters.note_end(weight);
    free_slots(lane, weight, aftermath);
  }
}

// As `conclude`, or nothing if the task overran, and so has another owner.
[[gnu::noinline]] std::optional<int> run_watched(LaneCore& lane, Worker& worker, Watched& watched,
                                                 Aftermath& aftermath) noexcept {
  const ContextScope context(watched.lane->host.context, watched.context());
  const Label label = Label::of(watched);
  Task& task = *watched.task;
  if (!watched.has_token()) {
    watched.ignore_stop();
  }
  if (const Reason reason = too_late(watched); reason != Reason::none) {
    watched.ignore_stop();
    task.ops->discard(task);
    worker.held = 0;
    lane.counters.dropped.count(reason);
    return conclude(lane, task, label.weight(), reason, nullptr, aftermath);
  }

  const bool enlisted = watched.has_run_limit() || watched.has_token();
  const Nanos limit = enlisted ? enlist(lane, worker, watched) : never;
  const std::stop_token token =
      watched.has_token() ? watched.extras->source.get_token() : std::stop_token();
  worker.running = limit == never ? &task : nullptr;
  std::exception_ptr thrown = run_body(lane, worker, task, label, &token);
  const bool in_hand = !enlisted || discharge(lane, watched);
  watched.ignore_stop();
  worker.held = 0;
  if (!in_hand) {
    thrown = nullptr;
    end_overrun(lane, worker, watched, label.weight(), aftermath);
    return std::nullopt;
  }
  const Reason reason = count_outcome(lane, thrown != nullptr, has_passed(limit));
  if (reason != Reason::threw) {
    thrown = nullptr;
  }
  return conclude(lane, task, label.weight(), reason, std::move(thrown), aftermath);
}

}  // namespace

bool free_and_take_locked(LaneCore& lane, const Worker& worker, int weight, Entry& entry) noexcept {
  for (;; weight = 0) {
    // The lock's holder may be frozen. A lane may keep only the shared workers that hold its slots.
    if (!worker.is_shared() || weight > 0) {
      lane.mutex.lock();
    } else if (!lane.mutex.try_lock()) {
      return false;
    }
    Aftermath aftermath(lane);
    Section section(aftermath, std::adopt_lock);
    section.free(weight);
    if (section.take(entry)) {
      return true;
    }
    if (aftermath.empty()) {
      return false;
    }
  }
}

void free_slots(LaneCore& lane, int weight) noexcept {
  if (weight > 0) {
    Aftermath aftermath(lane);
    free_slots(lane, weight, aftermath);
  }
}

void fail(LaneCore& lane, Worker& worker, Task& task) noexcept {
  std::exception_ptr thrown = std::exchange(worker.thrown, nullptr);
  worker.held = 0;
  task.ops->discard(task);
  Aftermath aftermath(lane);
  conclude(lane, task, 1, count_outcome(lane, true, false), std::move(thrown), aftermath);
}

int execute(LaneCore& lane, Worker& worker, Entry entry) noexcept {
  Task& task = *entry.task;
  Aftermath aftermath(lane);
  Watched* watched = Watched::from(&task);
  int to_free = 0;
  if (watched == nullptr) {
    __builtin_prefetch(reinterpret_cast<std::byte*>(&task) + cache_line, 1);  // The callable's.
    worker.running = &task;
    std::exception_ptr thrown = run_body(lane, worker, task, Label::of(task), nullptr);
    worker.held = 0;
    const Reason reason = count_outcome(lane, thrown != nullptr, false);
    to_free = conclude(lane, task, entry.weight, reason, std::move(thrown), aftermath);
  } else if (watched->is_permit) {
    worker.held = 0;
    worker.unsettled -= entry.weight;  // The aftermath settles it.
    Section(aftermath).grant_permit(*watched);
  } else if (const auto left = run_watched(lane, worker, *watched, aftermath)) {
    to_free = *left;
    watched->destroy();
  } else {
    worker.unsettled -= entry.weight;  // Its last owner settles it.
    leave_overrun(*watched);
  }
  exit_if_inherited(lane.host);  // A callback may fork too.
  if (entry.weight > 1 && worker.arena.has_helpers()) {
    free_slots(lane, std::exchange(to_free, 0));
    lane.offer_work(FairShare::Line::backlog);
    worker.arena.wait_for_helpers();
  }
  return to_free;
}

}  // namespace bulkhead::detail
