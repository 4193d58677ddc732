#include "lane/admit.hpp"

#include "lane/complete.hpp"
#include "lane/control.hpp"
#include "lane/overload.hpp"
#include "lane/publish.hpp"
#include "lane/wait_for_room.hpp"
#include "locked/fair_order.hpp"
#include "memory/hazard_pointer.hpp"
#include "memory/thread_context.hpp"
#include "results/promise.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

const TaskOptions& options_of(const Submission& submission) noexcept {
  static const TaskOptions no_options;
  return submission.options != nullptr ? *submission.options : no_options;
}

bool may_queue(const Submission& submission) noexcept {
  return submission.mode != Submission::Mode::slot_or_nothing;
}

bool is_continuation(const Submission& submission) noexcept {
  return submission.mode == Submission::Mode::continuation;
}

bool waits_for_room(const Submission& submission) noexcept {
  return options_of(submission).wait_for_room.value_or(Duration()).count() > 0 &&
         may_queue(submission);
}

Nanos deadline_of(const TaskOptions& options) noexcept {
  return options.deadline ? options.deadline->time_since_epoch().count() : never;
}

Nanos delay_of(const TaskOptions& options) noexcept {
  return options.delay.value_or(Duration()).count();
}

Reason check_stop_and_deadline(const LaneState& lane, const TaskOptions& options) noexcept {
  if (options.stop.stop_requested()) {
    return Reason::cancelled;
  }
  return lane.clock().has_passed(deadline_of(options)) ? Reason::expired : Reason::none;
}

enum class Timing : std::uint8_t { undecided, timed, untimed };

[[gnu::always_inline]] inline TaskHeader make_header(const Submission& submission, int weight,
                                                     ThreadContext& context,
                                                     Timing timing) noexcept {
  LaneMetrics& metrics = submission.lane->metrics();
  const unsigned shift = metrics.sample_shift();
  if (timing == Timing::undecided ? context.one_in(shift) : timing == Timing::timed) {
    return metrics.submitted(weight, shift, submission.screened ? nullptr : submission.key);
  }
  return TaskHeader(weight);
}

// An overload controller that is at work needs every task timed, however fast they come.
TaskHeader make_exact_header(const Submission& submission, ThreadContext& context) noexcept {
  LaneState& lane = *submission.lane;
  const bool is_watched =
      lane.settings().target_wait() != never || lane.settings().finds_own_limit() ||
      (options_of(submission).deadline && lane.overload().margins().is_active(lane.clock()));
  if (!is_watched) [[likely]] {
    return make_header(submission, weight_of(submission), context, Timing::undecided);
  }
  if (submission.key != nullptr && !submission.screened) {
    lane.metrics().sample_key(*submission.key, lane.metrics().sample_shift());
  }
  return lane.metrics().submitted(weight_of(submission), 0, nullptr);
}

[[gnu::always_inline]] inline Admission accept(const Submission& submission,
                                               LaneState& lane) noexcept {
  if (!submission.in_bulk) [[likely]] {
    lane.workers().wake(Demand::fresh);
  }
  return {lane.spec().name, Reason::none};
}

// Sets when the entry expires, if it joins the queue after `delay`. Gives when the lane's alarm
// must fire for it.
Nanos start_max_wait(const Submission& submission, Task& entry, Nanos delay) noexcept {
  LaneState& lane = *submission.lane;
  const TaskOptions& options = options_of(submission);
  TaskControl* control = TaskControl::from(&entry);
  const Nanos max_wait = options.max_wait ? options.max_wait->count() : lane.settings().max_wait();
  if (control == nullptr || is_continuation(submission) ||
      (max_wait == never && control->deadline == never)) {
    return never;
  }
  const Nanos time = max_wait != never ? lane.clock().now() : lane.clock().coarse();
  control->start_by = std::min(after(after(time, delay), max_wait), control->deadline);
  return alarm_time(time, control->start_by);
}

// Once the entry is published, its task may run and free the options, so nothing reads either then.
class Commit {
 public:
  Commit(Submission& submission, Task& entry) noexcept
      : submission_(submission),
        lane_(*submission.lane),
        options_(options_of(submission)),
        entry_(entry),
        request_(request_of(submission)) {}

  Reason run() noexcept {
    if (waits_for_room(submission_)) {
      return run_patiently();
    }
    const Reason reason = publish_now();
    return reason != Reason::none && is_continuation(submission_)
               ? publish_continuation(lane_, entry_)
               : reason;
  }

  [[nodiscard]] Nanos alarm_by() const noexcept { return alarm_by_; }

 private:
  Reason publish_now() noexcept {
    const Nanos delay = delay_of(options_);
    const TaskHeader header = TaskHeader::of(entry_);
    if (header.timed() && (has_waited_ || request_.is_delayed)) {
      TaskHeader(request_.weight, header.shift(), after(lane_.clock().now(), delay))
          .attach_to(entry_);
    }
    if (request_.is_delayed) {
      start_max_wait(submission_, entry_, delay);
      return publish_delayed(lane_, request_, *TaskControl::from(&entry_),
                             after(lane_.clock().now(), delay));
    }
    alarm_by_ = start_max_wait(submission_, entry_, 0);
    return publish(lane_, request_, submission_.place, &entry_);
  }

  [[gnu::noinline]] Reason run_patiently() noexcept {
    Reason reason = lane_.room_waiters().empty() ? publish_now() : Reason::queue_full;
    if (!is_lack_of_room(lane_, request_, reason)) {
      return reason;
    }
    const Nanos until = std::min(after(lane_.clock().now(), options_.wait_for_room->count()),
                                 deadline_of(options_));
    request_.inside =
        CurrentTask::is_inside(lane_.runtime()) ? Request::Inside::yes : Request::Inside::no;
    has_waited_ = true;
    // A delayed task needs the lane's lock, so it only waits for its turn and then tries by itself.
    const auto attempt = [this] {
      const Reason late = check_stop_and_deadline(lane_, options_);
      if (late != Reason::none) {
        return late;
      }
      return request_.is_delayed ? find_place(lane_, request_, submission_.place).reason
                                 : publish_now();
    };
    for (bool tries_again = true; tries_again;) {
      reason = wait_for_room(lane_, request_, entry_, options_.stop, until, std::cref(attempt));
      tries_again = request_.is_delayed && reason == Reason::none &&
                    is_lack_of_room(lane_, request_, reason = publish_now());
    }
    const bool has_given_up = is_lack_of_room(lane_, request_, reason);
    const Reason late = has_given_up ? check_stop_and_deadline(lane_, options_) : Reason::none;
    return late != Reason::none ? late : reason;
  }

  Submission& submission_;
  LaneState& lane_;
  const TaskOptions& options_;
  Task& entry_;
  Request request_;
  Nanos alarm_by_ = never;
  bool has_waited_ = false;
};

[[gnu::noinline]] Admission admit_any(Submission& submission, Task& task) {
  submission.lane->backoff().give_way();
  const Reason reason = submission.screened ? Reason::none : check(submission);
  return reason == Reason::none ? commit(submission, task, false)
                                : refuse_routed(submission, reason, false);
}

// For a plain task that is timed, that has lost the race for the tail, or whose lane may be full.
[[gnu::noinline]] Admission admit_exactly(Submission& submission, Task& task, Timing timing) {
  LaneState& lane = *submission.lane;
  ThreadContext& context = *ThreadContext::existing();
  Place place{};
  Reason reason = find_plain_place(lane, may_queue(submission), place);
  bool is_key_sampled = submission.screened;
  if (reason == Reason::none) {
    make_header(submission, 1, context, timing).attach_to(task);
    is_key_sampled = true;
  }
  const HazardPointer hazard(&context, &lane.runtime());
  // The lane may have become fair before the tail was found. Its bounds are then counted otherwise.
  const auto is_fair = [&] { return lane.queue().limits().fair != 0; };
  for (int losses = 1; reason == Reason::none && !is_fair(); ++losses) {
    lane.metrics().note_place(place, TaskHeader::of(task));
    if (lane.queue().publish(place, 1, &task)) {
      return accept(submission, lane);
    }
    lane.backoff().after_loss(losses, context.random());
    reason = find_plain_place(lane, may_queue(submission), place);
  }
  return reason == Reason::none || is_fair() || is_continuation(submission)
             ? commit(submission, task, false)
             : refuse_routed(submission, reason, is_key_sampled);
}

[[gnu::noinline]] Admission admit_after_loss(Submission& submission, Task& task) {
  submission.lane->backoff().after_loss(1, ThreadContext::existing()->random());
  return admit_exactly(submission, task, Timing::untimed);
}

// While a lane times every task, it also keeps each one's key, for `running` and `on_error`.
bool keeps_key(const Submission& submission) noexcept {
  return submission.key != nullptr && submission.lane->metrics().sample_shift() == 0;
}

[[gnu::noinline]] Admission admit_timed(Submission& submission, Task& task) {
  return keeps_key(submission) ? admit_any(submission, task)
                               : admit_exactly(submission, task, Timing::timed);
}

// A lane that has lowered its own limit raises it for a task that its options allow.
bool raise_limit_for(LaneState& lane, int weight) noexcept {
  if (weight <= static_cast<int>(lane.queue().limits().slots) ||
      weight > lane.settings().max_concurrency() || !lane.settings().finds_own_limit()) {
    return false;
  }
  EndedTasks granted(lane);
  set_concurrency_limit(lane, LaneLock(lane, granted.list()), weight);
  granted.hand_off();
  return true;
}

}  // namespace

// The path of a plain task. Every other case leaves by a tail call, so that this one keeps its
// values in registers.
Admission admit(Submission& submission, Task& task) {
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  LaneState& lane = *submission.lane;
  if (submission.options != nullptr || !lane.settings().has_plain_tasks() ||
      task.ops->needs_token || lane.backoff().is_requested() || tsan::is_outside()) [[unlikely]] {
    return admit_any(submission, task);
  }
  if (context.one_in(lane.metrics().sample_shift())) [[unlikely]] {
    return admit_timed(submission, task);
  }
  Place place{};
  if (!lane.queue().find_easy_place(place, 1, may_queue(submission))) [[unlikely]] {
    return admit_exactly(submission, task, Timing::untimed);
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
  submission.screened = false;
  if (const Reason reason = check(submission); reason != Reason::none) {
    return refuse_routed(submission, reason, false);
  }
  if (submission.key != nullptr) {  // It may be a view of the callable, which is about to move.
    lane.metrics().sample_key(*submission.key, lane.metrics().sample_shift());
    submission.key_size = static_cast<std::uint8_t>(
        submission.key->text().copy(submission.key_copy.data(), max_key_bytes));
  }
  submission.screened = true;
  return {lane.spec().name, Reason::none};
}

Request request_of(const Submission& submission) noexcept {
  const TaskOptions& options = options_of(submission);
  Request request{.weight = options.weight,
                  .may_queue = may_queue(submission),
                  .is_delayed = delay_of(options) > 0,
                  .strand = options.strand,
                  .bytes = options.bytes};
  if (submission.key != nullptr) {
    request.key = submission.screened
                      ? std::string_view(submission.key_copy.data(), submission.key_size)
                      : submission.key->text().substr(0, max_key_bytes);
  }
  return request;
}

Reason check(Submission& submission) noexcept {
  LaneState& lane = *submission.lane;
  if (is_continuation(submission)) {
    return Reason::none;
  }
  const TaskOptions& options = options_of(submission);
  const Request request = request_of(submission);
  Verdict verdict = find_place(lane, request, submission.place);
  if (verdict.reason == Reason::bad_weight && raise_limit_for(lane, request.weight)) {
    verdict = find_place(lane, request, submission.place);
  }
  Reason reason = verdict.reason;
  // A delayed task will meet another queue than this one.
  if (lane.settings().target_wait() != never && request.may_queue && !request.is_delayed &&
      would_wait_too_long(lane, verdict) &&
      (reason == Reason::none ||
       (waits_for_room(submission) && is_lack_of_room(lane, request, reason)))) {
    reason = Reason::overloaded;
  }
  if (submission.options == nullptr || reason == Reason::closed || reason == Reason::bad_weight) {
    return reason;
  }
  if (((options.priority != 0 || options.strand) && !lane.settings().is_fair()) ||
      (request.is_delayed && !request.may_queue)) {
    return Reason::bad_option;
  }
  if (const Reason late = check_stop_and_deadline(lane, options); late != Reason::none) {
    return late;
  }
  lane.workers().note_weight(options.weight);
  return waits_for_room(submission) && is_lack_of_room(lane, request, reason) ? Reason::none
                                                                              : reason;
}

TaskControl::Owner make_control(const Submission& submission, Task* task, bool is_permit) {
  LaneState& lane = *submission.lane;
  const TaskOptions& options = options_of(submission);
  const ContextHook& hook = lane.runtime().context_hook();
  const bool needs_token = task != nullptr && task->ops->needs_token;
  const bool has_details = lane.settings().is_fair() || keeps_key(submission) ||
                           options.bytes > 0 || options.label != nullptr || options.strand ||
                           options.priority != 0;
  const bool has_time = options.max_wait || options.timeout || options.deadline || options.delay ||
                        lane.settings().max_wait() != never;
  if (!is_permit && !has_details && !has_time && !needs_token && !hook.capture &&
      !options.stop.stop_possible()) {
    return nullptr;
  }
  TaskControl::Owner control = has_details
                                   ? DetailedControl::make(request_of(submission).key, options)
                                   : TaskControl::make();
  control->lane = &lane;
  control->task = task;
  control->is_permit = is_permit;
  control->joins = options.join;
  control->timeout = options.timeout ? options.timeout->count() : never;
  control->deadline = deadline_of(options);
  if (is_permit && control->has_run_limit()) {
    control->add_extras().lane_owner = lane.share();
  }
  if (task == nullptr) {
    return control;  // It gets its slots at once, and has no callback.
  }
  if (needs_token) {
    control->add_extras().source = std::stop_source();
  }
  if (hook.capture) {
    control->add_extras().context = hook.capture();
  }
  if (options.stop.stop_possible()) {
    control->add_extras().token = options.stop;
    control->add_extras().on_stop.emplace(options.stop, CancelTask{control.get()});
  }
  return control;
}

Admission commit(Submission& submission, Task& task, bool is_permit) {
  LaneState& lane = *submission.lane;
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  TaskControl::Owner control = make_control(submission, &task, is_permit);
  Task& entry = control ? *control : task;
  if (FutureState* state = lane.clock().is_manual() ? future_of(task) : nullptr) {
    state->phase = phase::manual;
  }
  if (waits_for_room(submission)) {
    run_pending_callbacks();
  }
  // Taking the lane's lock may end the hazard pointer early.
  const bool may_lock = is_continuation(submission) || delay_of(options_of(submission)) > 0;
  const std::shared_ptr<void> owner = may_lock ? lane.share() : nullptr;

  const HazardPointer hazard(&context, &lane.runtime());
  make_exact_header(submission, context).attach_to(entry);
  Commit attempt(submission, entry);
  if (const Reason reason = attempt.run(); reason != Reason::none) {
    return refuse_routed(submission, reason, true);
  }
  if (control.release() != nullptr) {
    lane.alarm().arm(attempt.alarm_by());
  }
  return accept(submission, lane);
}

Admission refuse_routed(const Submission& submission, Reason reason, bool is_key_sampled) noexcept {
  LaneState& lane = *submission.lane;
  lane.metrics().refused(reason, is_key_sampled ? nullptr : submission.key);
  if (FairOrder* order = lane.settings().is_fair() ? lane.locked().fair_order() : nullptr) {
    KeyCounters& counters = order->counters();
    counters.count_refusal(counters.find(counters.hash(request_of(submission).key)));
  }
  if (reason == Reason::key_full || reason == Reason::over_budget) {
    note_shortage(lane, request_of(submission), reason);
  }
  return lane.verdict(reason);
}

}  // namespace bulkhead::detail
