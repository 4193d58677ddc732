#include "lane/admit.hpp"

#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/worker.hpp"
#include "memory/hazard_pointer.hpp"
#include "memory/thread_context.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

Nanos deadline_of(const TaskOptions& options) noexcept {
  return options.deadline ? options.deadline->time_since_epoch().count() : never;
}

Reason check_stop_and_deadline(const LaneState& lane, const TaskOptions& options) noexcept {
  if (options.stop.stop_requested()) {
    return Reason::cancelled;
  }
  return lane.clock().has_passed(deadline_of(options)) ? Reason::expired : Reason::none;
}

bool waits_for_room(const Submission& submission) noexcept {
  const TaskOptions* options = submission.options;
  return options != nullptr && options->wait_for_room && options->wait_for_room->count() > 0 &&
         may_queue(submission);
}

// `is_inside()` says whether the submitter is one of the executor's own tasks or callbacks.
template <class IsInside>
[[gnu::always_inline]] inline Reason find_exact_place(Submission& submission, Place& place,
                                                      int weight, IsInside is_inside) noexcept {
  LaneState& lane = *submission.lane;
  return lane.queue().find_place(place, weight, may_queue(submission), [&](LaneLimits limits) {
    const auto beside_permits =
        static_cast<std::int64_t>(limits.slots) - lane.quiescence().held_by_permits();
    return is_inside() && (limits.starved == 0 || weight <= beside_permits);
  });
}

[[gnu::always_inline]] inline Reason find_place(Submission& submission, int weight) noexcept {
  LaneState& lane = *submission.lane;
  if (lane.queue().find_easy_place(submission.place, weight, may_queue(submission))) {
    return Reason::none;
  }
  return find_exact_place(submission, submission.place, weight,
                          [&] { return CurrentTask::is_inside(lane.runtime()); });
}

// One attempt at the place that was found. It says `queue_full` if another took that place.
[[gnu::always_inline]] inline Reason try_publish(Submission& submission, int weight,
                                                 Task* entry) noexcept {
  LaneState& lane = *submission.lane;
  if (entry != nullptr) {
    lane.metrics().note_place(submission.place, TaskHeader::of(*entry));
  }
  if (const TaskControl* control = TaskControl::from(entry);
      control != nullptr && control->extras != nullptr && control->extras->on_stop) {
    // `cancel.cpp` has the other half of this.
    control->extras->ticket.store(submission.place.sum_before + weight);
    control->extras->has_ticket.store(true);
    if (control->cancelled.load()) {
      return Reason::cancelled;
    }
  }
  return lane.queue().publish(submission.place, weight, entry) ? Reason::none : Reason::queue_full;
}

[[gnu::noinline]] Reason publish_after_loss(Submission& submission, int weight,
                                            Task* entry) noexcept {
  ThreadContext* context = ThreadContext::existing();
  for (int losses = 1;; ++losses) {
    submission.lane->backoff().after_loss(losses, context != nullptr ? context->random() : 0);
    if (const Reason reason = find_place(submission, weight); reason != Reason::none) {
      return reason;
    }
    if (const Reason reason = try_publish(submission, weight, entry);
        reason != Reason::queue_full) {
      return reason;
    }
  }
}

enum class Timing : std::uint8_t { undecided, timed };

[[gnu::always_inline]] inline TaskHeader make_header(const Submission& submission, int weight,
                                                     ThreadContext& context,
                                                     Timing timing) noexcept {
  LaneMetrics& metrics = submission.lane->metrics();
  const unsigned shift = metrics.sample_shift();
  if (timing == Timing::timed || context.one_in(shift)) {
    return metrics.submitted(weight, shift, submission.screened ? nullptr : submission.key);
  }
  return TaskHeader(weight);
}

[[gnu::always_inline]] inline Admission accept(const Submission& submission,
                                               LaneState& lane) noexcept {
  if (!submission.in_bulk) [[likely]] {
    lane.workers().wake(Demand::fresh);
  }
  return {lane.spec().name, Reason::none};
}

// Null for a plain task.
TaskControl::Owner make_control(LaneState& lane, Task& task, const TaskOptions& options,
                                bool is_permit) {
  if (!is_permit && lane.has_plain_tasks() && !task.ops->needs_token &&
      !options.stop.stop_possible() && !options.max_wait && !options.timeout && !options.deadline) {
    return nullptr;
  }
  TaskControl::Owner control = TaskControl::make(lane, &task);
  control->is_permit = is_permit;
  set_run_limits(*control, options);
  if (task.ops->needs_token) {
    control->add_extras().source = std::stop_source();
  }
  if (const ContextHook& hook = lane.runtime().context_hook(); hook.capture) {
    control->add_extras().context = hook.capture();
  }
  if (is_permit && control->has_run_limit()) {
    control->add_extras().lane_owner = lane.share();
  }
  if (options.stop.stop_possible()) {
    if (tsan::is_outside()) {
      control->add_extras().token = options.stop;
    }
    control->add_extras().on_stop.emplace(options.stop, CancelTask{control.get()});
  }
  return control;
}

// Sets when the entry expires, as of now. Gives when the lane's alarm must fire for it.
Nanos start_max_wait(LaneState& lane, Task& entry, const TaskOptions& options) noexcept {
  TaskControl* control = TaskControl::from(&entry);
  const Nanos max_wait = options.max_wait ? options.max_wait->count() : lane.spec().max_wait;
  if (control == nullptr || (max_wait == never && control->deadline == never)) {
    return never;
  }
  const Nanos time = max_wait != never ? lane.clock().now() : lane.clock().coarse();
  control->start_by = std::min(after(time, max_wait), control->deadline);
  return alarm_time(time, control->start_by);
}

// A submitter that is blocked in `wait_for_room`. Another thread may publish its task.
class BlockedSubmitter final : public RoomWaiters::Waiter {
 public:
  BlockedSubmitter(Submission& submission, Task& entry, Nanos& alarm_by) noexcept
      : Waiter(submission.lane->room_waiters(), weight_of(submission), submission.options->stop),
        submission_(submission),
        lane_(*submission.lane),
        options_(*submission.options),
        entry_(entry),
        alarm_by_(alarm_by),
        is_inside_(CurrentTask::is_inside(lane_.runtime())) {}

  Reason wait_for_room() noexcept {
    lane_.workers().wake(Demand::fresh);  // For the earlier tasks of a bulk.
    const Nanos until =
        std::min(after(lane_.clock().now(), options_.wait_for_room.value_or(Duration()).count()),
                 deadline_of(options_));
    Worker* worker = CurrentTask::worker_of(&lane_.runtime());
    BlockedWait blocked{.lane = &lane_, .room = this, .is_timed = until != never};
    if (worker != nullptr) {
      worker->begin_wait(blocked);
    }
    const Reason answer = wait(until, [this] {
      Place place{};
      return find(place) != Reason::queue_full;
    });
    if (worker != nullptr) {
      worker->end_wait();
    }
    if (answer != Reason::queue_full) {
      return answer;  // The task may have run and freed the options by now.
    }
    if (blocked.is_deadlocked) {
      return Reason::would_deadlock;
    }
    const Reason reason = check_stop_and_deadline(lane_, options_);
    return reason != Reason::none ? reason : Reason::queue_full;
  }

 private:
  Reason find(Place& place) const noexcept {
    return find_exact_place(submission_, place, weight(), [this] { return is_inside_; });
  }

  Reason try_publish() noexcept override {
    for (;;) {
      Reason reason = check_stop_and_deadline(lane_, options_);
      reason = reason == Reason::none ? find(submission_.place) : reason;
      if (reason != Reason::none) {
        return reason;
      }
      if (const TaskHeader header = TaskHeader::of(entry_); header.timed()) {
        TaskHeader(weight(), header.shift(), lane_.clock().now()).attach_to(entry_);
      }
      alarm_by_ = start_max_wait(lane_, entry_, options_);
      reason = detail::try_publish(submission_, weight(), &entry_);
      if (reason != Reason::queue_full) {
        return reason;
      }
    }
  }

  Submission& submission_;
  LaneState& lane_;
  const TaskOptions& options_;
  Task& entry_;
  Nanos& alarm_by_;
  bool is_inside_;
};

[[gnu::noinline]] Admission admit_any(Submission& submission, Task& task) {
  submission.lane->backoff().give_way();
  const Reason reason = submission.screened ? Reason::none : check(submission);
  return reason == Reason::none ? commit(submission, task, false)
                                : refuse_routed(submission, reason, false);
}

// For a plain task that is timed, or whose lane may be full.
[[gnu::noinline, gnu::flatten]] Admission admit_exactly(Submission& submission, Task& task,
                                                        Timing timing) noexcept {
  LaneState& lane = *submission.lane;
  Reason reason = find_place(submission, 1);
  if (reason != Reason::none) {
    return refuse_routed(submission, reason, submission.screened);
  }
  ThreadContext& context = *ThreadContext::existing();
  make_header(submission, 1, context, timing).attach_to(task);
  const HazardPointer hazard(&context, &lane.runtime());
  reason = publish(submission, 1, &task);
  return reason == Reason::none ? accept(submission, lane)
                                : refuse_routed(submission, reason, true);
}

[[gnu::noinline]] Admission admit_after_loss(Submission& submission, Task& task) noexcept {
  const HazardPointer hazard(ThreadContext::existing(), &submission.lane->runtime());
  const Reason reason = publish_after_loss(submission, 1, &task);
  return reason == Reason::none ? accept(submission, *submission.lane)
                                : refuse_routed(submission, reason, true);
}

}  // namespace

// The path of a plain task. Every other case leaves by a tail call, so that this one keeps its
// values in registers.
Admission admit(Submission& submission, Task& task) {
  LaneState& lane = *submission.lane;
  if (submission.options != nullptr || !lane.has_plain_tasks() || task.ops->needs_token ||
      lane.backoff().is_requested() || tsan::is_outside()) [[unlikely]] {
    return admit_any(submission, task);
  }
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  Place place{};
  if (!lane.queue().find_easy_place(place, 1, may_queue(submission))) [[unlikely]] {
    return admit_exactly(submission, task, Timing::undecided);
  }
  if (context.one_in(lane.metrics().sample_shift())) [[unlikely]] {
    return admit_exactly(submission, task, Timing::timed);
  }
  TaskHeader(1).attach_to(task);
  if (const HazardPointer hazard(&context, &lane.runtime()); lane.queue().publish(place, 1, &task))
      [[likely]] {
    return accept(submission, lane);
  }
  return admit_after_loss(submission, task);
}

Admission screen_routed(Submission& submission) noexcept {
  LaneState& lane = *submission.lane;
  if (const Reason reason = check(submission); reason != Reason::none) {
    return refuse_routed(submission, reason, false);
  }
  if (submission.key != nullptr) {  // It may be a view of the callable, which is about to move.
    lane.metrics().sample_key(*submission.key, lane.metrics().sample_shift());
  }
  submission.screened = true;
  return {lane.spec().name, Reason::none};
}

Reason check(Submission& submission) noexcept {
  const Reason reason = find_place(submission, weight_of(submission));
  if (submission.options == nullptr || reason == Reason::closed || reason == Reason::bad_weight) {
    return reason;
  }
  const TaskOptions& options = *submission.options;
  if (const Reason late = check_stop_and_deadline(*submission.lane, options);
      late != Reason::none) {
    return late;
  }
  submission.lane->workers().note_weight(options.weight);
  return reason == Reason::queue_full && waits_for_room(submission) ? Reason::none : reason;
}

Reason publish(Submission& submission, int weight, Task* entry) noexcept {
  const Reason reason = try_publish(submission, weight, entry);
  return reason != Reason::queue_full ? reason : publish_after_loss(submission, weight, entry);
}

// Once the entry is published, its task may run and free the options, so nothing here reads either.
Admission commit(Submission& submission, Task& task, bool is_permit) {
  LaneState& lane = *submission.lane;
  const TaskOptions no_options;
  const TaskOptions& options = submission.options != nullptr ? *submission.options : no_options;
  const int weight = options.weight;
  const bool may_block = waits_for_room(submission);
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  TaskControl::Owner control = make_control(lane, task, options, is_permit);
  Task& entry = control ? *control : task;
  if (may_block) {
    run_pending_callbacks();
  }

  const HazardPointer hazard(&context, &lane.runtime());
  make_header(submission, weight, context, Timing::undecided).attach_to(entry);
  Nanos alarm_by = never;
  Reason reason = Reason::none;
  if (may_block) {
    reason = lane.room_waiters().empty() ? find_place(submission, weight) : Reason::queue_full;
  }
  if (reason == Reason::none) {
    alarm_by = start_max_wait(lane, entry, options);
    reason = publish(submission, weight, &entry);
  }
  if (may_block && reason == Reason::queue_full) {
    reason = BlockedSubmitter(submission, entry, alarm_by).wait_for_room();
  }
  if (reason != Reason::none) {
    return refuse_routed(submission, reason, true);
  }
  if (control.release() != nullptr) {
    lane.alarm().arm(alarm_by);
  }
  return accept(submission, lane);
}

Admission refuse_routed(const Submission& submission, Reason reason, bool is_key_sampled) noexcept {
  submission.lane->metrics().refused(reason, is_key_sampled ? nullptr : submission.key);
  return submission.lane->verdict(reason);
}

void set_run_limits(TaskControl& control, const TaskOptions& options) noexcept {
  control.timeout = options.timeout ? options.timeout->count() : never;
  control.deadline = deadline_of(options);
}

}  // namespace bulkhead::detail
