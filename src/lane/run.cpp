#include "lane/run.hpp"

#include "parallel/context_scope.hpp"

#include <algorithm>
#include <functional>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {
namespace {

// Runs the body and destroys the captures. Gives what the body threw.
[[gnu::always_inline]] inline std::exception_ptr run_body(LaneState& lane, Worker& worker,
                                                          Task& task, TaskHeader header,
                                                          const std::stop_token* token) noexcept {
  const Nanos start = header.timed() ? lane.metrics().started(header) : 0;
  OverloadControl& overload = lane.overload();
  const bool has_wait_target = header.timed() && lane.settings().target_wait() != never;
  if (header.timed()) {
    worker.activity().set_start(start);
  }
  if (has_wait_target) {
    overload.wait_target().note_start(header.age(start), start);
    overload.add_running(header.weight());
  }
  const int seats = helper_seats(lane, worker, header.weight());
  std::exception_ptr thrown;
  const auto run = [&] {
    if (seats > 0) {
      lane.workers().wake_helper();
    }
    try {
      task.ops->run(task, token);
    } catch (...) {
      thrown = std::current_exception();
    }
  };
  if (seats > 0) {
    worker.arena().run_parallel(seats, lane.runtime().context_hook(), std::cref(run));
  } else {
    run();
  }
  exit_if_inherited(lane.runtime());
  if (thrown) {
    task.ops->discard(task);
  }
  if (has_wait_target) {
    overload.add_running(-header.weight());
  }
  if (header.timed()) {
    worker.note_timed_task(lane, header.shift(), start,
                           lane.metrics().finished_body(header, start));
  }
  return thrown;
}

// Makes a task reachable by its time limit, its stop token and the end of a shutdown's grace.
void add_running(LaneState& lane, Worker& worker, TaskControl& control, Nanos limit) noexcept {
  control.worker = &worker;
  worker.set_replaceable(limit != never && lane.spec().spares > 0);
  lane.locked().add_running(control, limit);
  if (!lane.alarm().fires_by(limit)) {
    lane.alarm().arm(alarm_time(lane.clock().coarse(), limit));
  }
  // Whoever asked before it was listed did not find it. The token has no callbacks yet.
  if (control.has_token() && (control.cancelled.load() || lane.runtime().stops_tasks())) {
    control.extras->source.request_stop();
  }
}

Reason why_not_start(LaneState& lane, TaskControl& control) noexcept {
  if (const Reason reason = control.too_late(lane.clock()); reason != Reason::none) {
    return reason;
  }
  const auto others_wait = [&] {
    return lane.queue().read().pending > 0 || lane.queue().has_runnable();
  };
  return lane.overload().has_time_to_finish(control, lane.clock(), others_wait) ? Reason::none
                                                                                : Reason::expired;
}

// For a task that has a control block.
[[gnu::noinline]] Remainder run_controlled(LaneState& lane, Worker& worker,
                                           TaskControl& control) noexcept {
  const TaskHeader header = TaskHeader::of(control);
  const int weight = header.weight();
  Task& task = *control.task;
  const Nanos limit = control.run_limit(lane.clock());
  worker.begin_task(limit == never ? &task : nullptr, weight);
  worker.activity().set_name(name_of(&control));
  worker.set_fair_task(as_fair(&control));
  Remainder left{.to_settle = weight};
  {
    const ContextScope context(lane.runtime().context_hook(), control.context());
    if (!control.has_token()) {
      control.ignore_stop();
    }
    Ending ending{why_not_start(lane, control)};
    if (ending.reason != Reason::none) {
      ending.has_started = false;
      control.ignore_stop();
      task.ops->discard(task);
    } else {
      const bool is_listed = limit != never || control.has_token();
      if (is_listed) {
        add_running(lane, worker, control, limit);
      }
      const std::stop_token token =
          control.has_token() ? control.extras->source.get_token() : std::stop_token();
      const Nanos waited = control.budget_class != 0 ? header.age(lane.clock().now()) : 0;
      ending.thrown = run_body(lane, worker, task, header, &token);
      if (control.budget_class != 0) {
        lane.overload().note_end(control, waited, lane.clock().now());
      }
      const bool overran = is_listed && !lane.locked().remove_running(control);
      worker.set_replaceable(false);
      control.ignore_stop();
      if (overran || lane.clock().has_passed(limit)) {
        ending = {Reason::timed_out};
      } else if (ending.thrown) {
        ending.reason = Reason::threw;
      }
    }
    worker.set_fair_task(nullptr);
    lane.locked().release_bytes(&control);
    if (control.overran && !control.joins) {
      end_overrun(lane, worker, control, weight);
      return {};
    }
    ending.control = &control;
    left.to_free = end_task(lane, worker, task, weight, std::move(ending));
  }
  if (left.to_free > 0 && as_fair(&control) != nullptr) {
    worker.keep_until_freed(control);
  } else {
    control.destroy();
  }
  return left;
}

}  // namespace

int helper_seats(LaneState& lane, const Worker& worker, int weight) noexcept {
  if (weight == 1 || worker.is_shared() || lane.clock().is_manual()) {
    return 0;
  }
  const int other_slots = static_cast<int>(lane.queue().limits().slots) - weight;
  return std::min(weight, lane.spec().workers - other_slots) - 1;
}

bool free_and_take_locked(LaneState& lane, Worker& worker, int weight, Entry& entry) noexcept {
  for (;; weight = 0) {
    // The lock's holder may be frozen. A lane may keep only the shared workers that hold its slots.
    if (!worker.is_shared() || weight > 0) {
      lane.locked().mutex().lock();
    } else if (!LaneLock::try_lock_mutex(lane)) {
      return false;
    }
    const TaskControl::Owner finished = worker.take_unfreed();
    EndedTasks granted(lane);
    const LaneLock lock(lane, granted.list(), std::adopt_lock);
    lock->free(weight, finished.get());
    if (lock->take(entry)) {
      return true;
    }
    if (granted.list().empty()) {
      return false;
    }
    worker.activity().begin(Activity::Kind::callback);
  }
}

Remainder end_thrown(LaneState& lane, Worker& worker, Task& task,
                     std::exception_ptr thrown) noexcept {
  exit_if_inherited(lane.runtime());
  task.ops->discard(task);
  return {end_task(lane, worker, task, 1, {Reason::threw, std::move(thrown)}), 1};
}

Remainder run_entry(LaneState& lane, Worker& worker, Entry entry) noexcept {
  Task& task = *entry.task;
  Remainder left;
  if (TaskControl* control = TaskControl::from(&task); control == nullptr) {
    __builtin_prefetch(reinterpret_cast<std::byte*>(&task) + cache_line, 1);  // The callable's.
    worker.begin_task(&task, entry.weight);
    Ending ending{.thrown = run_body(lane, worker, task, TaskHeader::of(task), nullptr)};
    ending.reason = ending.thrown ? Reason::threw : Reason::none;
    left = {end_task(lane, worker, task, entry.weight, std::move(ending)), entry.weight};
  } else if (control->is_permit) {
    worker.activity().begin(Activity::Kind::callback);
    EndedTasks granted(lane);
    LaneLock(lane, granted.list())->grant_permit(*control);
  } else {
    left = run_controlled(lane, worker, *control);
  }
  exit_if_inherited(lane.runtime());  // A callback may fork too.
  if (entry.weight > 1 && worker.arena().has_helpers()) {
    free_slots(lane, worker, std::exchange(left.to_free, 0));
    lane.workers().wake(Demand::backlog);
    worker.arena().wait_for_helpers();
  }
  return left;
}

}  // namespace bulkhead::detail
