#include "lane/complete.hpp"

#include "lane/current_task.hpp"
#include "lane/inherited.hpp"
#include "lane/overload.hpp"
#include "memory/hazard_pointer.hpp"
#include "parallel/context_scope.hpp"
#include "results/promise.hpp"
#include "results/trampoline.hpp"

#include <bulkhead/detail/pooled.hpp>
#include <bulkhead/permit.hpp>

#include <cassert>
#include <new>
#include <utility>

namespace bulkhead::detail {
namespace {

// Makes the future ready, if the task has one. True if there is user code for `report` to run.
[[gnu::always_inline]] inline bool publish(LaneState& lane, Task& task, Reason reason,
                                           std::exception_ptr& thrown, TaskControl* control,
                                           bool task_leaves) noexcept {
  FutureState* state = future_of(task);
  if (state == nullptr) {
    return true;
  }
  if (reason != Reason::none) {
    set_failure(*state, reason, std::move(thrown), lane.errors(), name_of(control));
  }
  return announce(*state, task_leaves);
}

// Runs the callback or `on_error`.
void report(LaneState& lane, Task& task, Reason reason, std::exception_ptr thrown,
            TaskControl* control) noexcept {
  if (FutureState* state = future_of(task)) {
    follow_up(*state);
  } else {
    lane.errors().report(reason, std::move(thrown), name_of(control));
  }
}

void free_posted(Task& task) noexcept { free_record(&task, task.ops->lines); }

// The executor may be gone on return.
void settle(LaneState& lane, int weight, bool is_grant) noexcept {
  const HazardPointer hazard(ThreadContext::find(), &lane.runtime());
  if (is_grant) {
    lane.quiescence().settle_grant(weight);
  } else {
    lane.quiescence().settle_tasks(weight);
  }
}

// For the worker of a task that overran, and for its timeout's callback. The second settles it.
void leave_overrun(LaneState& lane, TaskControl& control, int weight) noexcept {
  if (control.leave()) {
    if (FutureState* state = future_of(*control.task)) {
      leave(*state);
    } else {
      free_posted(*control.task);
    }
    control.destroy();
    settle(lane, weight, false);
  }
}

// After the last of an entry's user code.
void retire(LaneState& lane, Task& entry, TaskControl* control, TaskHeader header) noexcept {
  if (header.reason() == Reason::timed_out) {
    leave_overrun(lane, static_cast<TaskControl&>(entry), header.weight());
    return;
  }
  if (control != nullptr) {
    control->ignore_stop();
    control->release();
  }
  settle(lane, header.weight(), header.next_step() == NextStep::grant);
}

[[gnu::always_inline]] inline void free_slots(LaneState& lane, int weight, TaskControl* control,
                                              EndedTasks& granted) noexcept {
  if (as_fair(control) == nullptr && lane.queue().free(weight)) [[likely]] {
    lane.room_waiters().notify();
  } else {
    LaneLock(lane, granted.list())->free(weight, control);
  }
}

// Counts a task whose body has ended after its timeout, and gives the weight that it still holds.
int count_overrun(LaneState& lane, Worker& worker, const TaskControl& control,
                  int weight) noexcept {
  lane.metrics().ended_overrun(weight, control.freed_slots);
  if (control.freed_slots) {
    worker.arena().set_disbanded(false);
    lane.workers().deactivate_spare();
  }
  return control.freed_slots ? 0 : weight;
}

// Entries whose user code this thread is running, or has postponed.
class Batch : public Continuation, public Pooled {
 public:
  Batch(LaneState& lane, TaskList& entries, bool is_postponed) noexcept
      : Continuation{&run},
        lane_(lane),
        owner_(is_postponed ? lane.share() : nullptr),
        entries_(std::move(entries)),
        is_postponed_(is_postponed) {}

  /// A permit's callback mostly releases it, which grants the next. So if this thread is in such a
  /// callback of `lane`, this leaves the grants among `entries` until that has returned.
  static void postpone_grants(const LaneState& lane, TaskList& entries) noexcept {
    if (innermost != nullptr && &innermost->lane_ == &lane && innermost->is_granting_) {
      entries.move_if(is_grant, innermost->grants_);
    }
  }

  static void run_pending_grants() noexcept {
    for (Batch* batch = innermost; batch != nullptr; batch = batch->outer_) {
      batch->run_all(batch->grants_);
    }
  }

 private:
  // Every future is ready before any callback runs, so no callback delays a thread that waits.
  static void run(Continuation& base) noexcept {
    auto& self = static_cast<Batch&>(base);
    self.outer_ = std::exchange(innermost, &self);
    self.entries_.move_if(is_grant, self.grants_);
    TaskList reports;
    while (Task* entry = self.entries_.pop()) {
      if (take_step(self.lane_, *entry)) {
        reports.push(*entry);
      }
    }
    self.is_granting_ = true;
    self.run_all(self.grants_);
    self.is_granting_ = false;
    self.run_all(reports);
    innermost = self.outer_;
    if (self.is_postponed_) {
      delete &self;
    }
  }

  static bool is_grant(Task& entry) noexcept {
    return TaskHeader::of(entry).next_step() == NextStep::grant;
  }

  void run_all(TaskList& list) noexcept {
    while (Task* entry = list.pop()) {
      take_step(lane_, *entry);
    }
  }

  static inline constinit thread_local Batch* innermost = nullptr;

  LaneState& lane_;
  std::shared_ptr<void> owner_;  // A request to stop a token does not keep its lane alive.
  TaskList entries_;
  TaskList grants_;
  Batch* outer_ = nullptr;
  bool is_postponed_;
  bool is_granting_ = false;
};

// The lane in which this thread has a turn as a callback thread.
constinit thread_local LaneState* lane_being_served = nullptr;

void push_callbacks(LaneState& lane, TaskList& entries) noexcept {
  if (!entries.empty()) {
    const HazardPointer hazard(ThreadContext::find(), &lane.runtime());
    lane.callbacks().push(entries);
    lane.runtime().callback_pool().schedule(lane.spec().index);
  }
}

void count_reported(LaneState& lane) noexcept {
  lane.queue().add_unreported(-1);
  lane.room_waiters().notify();
}

}  // namespace

int end_task(LaneState& lane, Worker& worker, Task& task, int weight, Ending ending) noexcept {
  worker.end_task();
  if (lane.settings().finds_own_limit() && ending.has_started) [[unlikely]] {
    adapt_limit(lane, weight, ending.reason);
  }
  if (ending.control != nullptr && ending.control->overran) [[unlikely]] {
    weight = count_overrun(lane, worker, *ending.control, weight);
  } else if (ending.has_started) [[likely]] {
    lane.metrics().ended(weight, ending.reason);
  } else {
    lane.metrics().dropped(weight, ending.reason);
  }
  const bool is_posted = future_of(task) == nullptr;
  if (is_posted && ending.reason == Reason::none) {
    free_posted(task);
    return weight;
  }

  EndedTasks granted(lane);
  free_slots(lane, weight, ending.control, granted);
  const bool has_report = publish(lane, task, ending.reason, ending.thrown, ending.control, true);
  if (has_report || !granted.list().empty()) {
    // Without user code in between, this worker takes the next task itself and needs no wake-up.
    lane.workers().wake(Demand::backlog);
    worker.activity().begin(Activity::Kind::callback);
    worker.activity().set_name(name_of(ending.control));
    if (lane.metrics().sample_shift() == 0) {
      worker.activity().set_start(lane.clock().now());
    }
    granted.finish();
  }
  if (has_report) {
    report(lane, task, ending.reason, std::move(ending.thrown), ending.control);
  }
  if (is_posted) {
    free_posted(task);
  }
  return 0;
}

void end_overrun(LaneState& lane, Worker& worker, TaskControl& control, int weight) noexcept {
  worker.end_task();
  if (lane.settings().finds_own_limit()) {
    adapt_limit(lane, weight, Reason::timed_out);
  }
  {
    EndedTasks granted(lane);
    free_slots(lane, count_overrun(lane, worker, control, weight), &control, granted);
  }
  lane.workers().wake(Demand::backlog);  // The late result's destructor may block.
  leave_overrun(lane, control, weight);
}

void free_slots(LaneState& lane, Worker& worker, int weight) noexcept {
  if (weight > 0) {
    const TaskControl::Owner control = worker.take_unfreed();
    EndedTasks granted(lane);
    free_slots(lane, weight, control.get(), granted);
    if (!granted.list().empty()) {
      worker.activity().begin(Activity::Kind::callback);
    }
  }
}

void announce_all(LaneState& lane, TaskList& entries) noexcept {
  TaskList all = std::exchange(entries, {});
  while (Task* entry = all.pop()) {
    const TaskHeader header = TaskHeader::of(*entry);
    TaskControl* control = TaskControl::from(entry);
    const bool is_grant = header.next_step() == NextStep::grant;
    if (!is_grant && header.next_step() != NextStep::report) {
      entries.push(*entry);
      continue;
    }
    if (is_grant) {
      static_cast<ResultState<Permit>&>(*control->task).store([&] {
        return Access::make<Permit>(Grant{&lane, control->outlives_grant() ? control : nullptr,
                                          lane.queue().progress().released, header.weight()});
      });
    }
    std::exception_ptr none;
    const bool has_report = publish(lane, *control->task, header.reason(), none, control, is_grant);
    if (!has_report && is_grant && control->extras == nullptr) {
      retire(lane, *entry, control, header);
    } else {
      control->has_report = has_report;  // Even without one, ending it may run a destructor.
      entries.push(*entry);
    }
  }
}

bool take_step(LaneState& lane, Task& entry) noexcept {
  const TaskHeader header = TaskHeader::of(entry);
  const CurrentTask scope(lane.runtime(), &lane, nullptr);
  if (header.next_step() == NextStep::stop) {
    auto& extras = static_cast<TaskExtras&>(entry);
    {
      const ContextScope context(lane.runtime().context_hook(), &extras.context);
      extras.source.request_stop();
    }
    extras.release();
    return false;
  }

  TaskControl* control = TaskControl::from(&entry);
  Task& task = *users_task(entry);
  {
    const ContextScope context(lane.runtime().context_hook(),
                               control != nullptr ? control->context() : nullptr);
    if (header.next_step() == NextStep::release) {
      task.ops->discard(task);
      std::exception_ptr none;
      if (publish(lane, task, header.reason(), none, control, true)) {
        TaskHeader(header.weight(), header.reason(), NextStep::report).attach_to(entry);
        return true;
      }
    } else if (control == nullptr || control->has_report) {
      const bool frees_record = header.reason() != Reason::timed_out && future_of(task) == nullptr;
      report(lane, task, header.reason(), nullptr, control);
      if (frees_record) {
        free_posted(task);
      }
    }
  }
  retire(lane, entry, control, header);
  return false;
}

void queue_callbacks(LaneState& lane, TaskList& entries) noexcept {
  if (!entries.empty()) {
    lane.queue().add_unreported(entries.count());
    push_callbacks(lane, entries);
  }
}

void EndedTasks::hand_off() noexcept {
  announce_all(lane_, entries_);
  if (counted_ > 0) {
    // Up by the entries that are left and down by those counted before, without a dip in between.
    const std::int64_t left = entries_.count();
    lane_.queue().add_unreported(left - std::exchange(counted_, 0));
    lane_.room_waiters().notify();
    push_callbacks(lane_, entries_);
  }
  queue_callbacks(lane_, entries_);
}

void EndedTasks::count_as_unreported() noexcept {
  counted_ = entries_.count();
  lane_.queue().add_unreported(counted_);
}

void EndedTasks::finish() noexcept {
  announce_all(lane_, entries_);
  Batch::postpone_grants(lane_, entries_);
  if (entries_.empty()) {
    return;
  }
  if (!CurrentTask::may_run_code_of(lane_)) {
    queue_callbacks(lane_, entries_);
  } else if (!would_postpone()) {
    Batch batch(lane_, entries_, false);
    resume_here(batch);
  } else {
    try {
      resume_here(*new Batch(lane_, entries_, true));
    } catch (const std::bad_alloc&) {
      queue_callbacks(lane_, entries_);
    }
  }
}

void serve_callbacks(LaneState& lane, Activity& activity) noexcept {
  CallbackQueue& queue = lane.callbacks();
  const auto schedule_if = [&](bool has_more) {
    if (has_more) {
      lane.runtime().callback_pool().schedule(lane.spec().index);
    }
  };
  CallbackQueue::Turn turn = queue.begin_turn();
  if (turn.entry == nullptr) {
    return;
  }
  schedule_if(turn.has_more);
  activity.set_lane(lane.spec().index);
  activity.begin(Activity::Kind::callback);
  activity.set_start(lane.clock().now());
  activity.set_name(name_of(TaskControl::from(turn.entry)));
  LaneState* const outer = std::exchange(lane_being_served, &lane);
  const auto has_step_left = [&] {
    const bool has_report = take_step(lane, *turn.entry);
    exit_if_inherited(lane.runtime());
    return has_report;
  };
  if (!has_step_left() || (queue.continue_with_callback(turn) && !has_step_left())) {
    count_reported(lane);
  }
  lane_being_served = outer;
  activity.begin(Activity::Kind::idle);
  schedule_if(queue.end_turn(turn));
}

bool is_serving_callbacks(const LaneState& lane) noexcept { return lane_being_served == &lane; }

void run_pending_callbacks() noexcept {
  resume_postponed();
  Batch::run_pending_grants();
  if (LaneState* lane = lane_being_served) {
    while (Task* grant = lane->callbacks().take_grant()) {
      take_step(*lane, *grant);
      count_reported(*lane);
    }
  }
}

}  // namespace bulkhead::detail
