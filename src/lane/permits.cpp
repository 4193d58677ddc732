#include "lane/permits.hpp"

#include "lane/admit.hpp"
#include "lane/complete.hpp"
#include "lane/inherited.hpp"
#include "lane/overload.hpp"
#include "lane/publish.hpp"
#include "memory/hazard_pointer.hpp"
#include "results/promise.hpp"

#include <memory>
#include <new>
#include <utility>

namespace bulkhead::detail {
namespace {

// A future with no body: the lane fills in the result when it grants the slots.
struct PermitRequest : ResultState<Permit> {
  PermitRequest() noexcept : ResultState<Permit>(operations) {}

  static void discard_nothing(Task& /*task*/) noexcept {}
  static constexpr TaskOps operations{nullptr, &discard_nothing, &destroy_result,
                                      lines_of<ResultState<Permit>>, false};
};

struct FreeRequest {
  void operator()(PermitRequest* request) const noexcept {
    free_record(request, PermitRequest::operations.lines);
  }
};

// Publishes an entry with no task, if its slots are free.
[[gnu::always_inline]] inline Reason take_slots(Submission& submission) noexcept {
  if (LaneQueue& queue = submission.lane->queue();
      submission.options == nullptr && queue.find_easy_place(submission.place, 1, false) &&
      queue.publish(submission.place, 1, nullptr)) [[likely]] {
    return Reason::none;
  }
  const Reason reason = check(submission);
  return reason == Reason::none
             ? publish(*submission.lane, request_of(submission), submission.place, nullptr)
             : reason;
}

std::uint64_t ticket_of(const Submission& submission, int weight) noexcept {
  return submission.place.sum_before + weight;
}

[[gnu::always_inline]] inline Permit hand_out(const Submission& submission, int weight,
                                              TaskControl* timer) noexcept {
  submission.lane->quiescence().settle_grant(weight);
  return Access::make<Permit>(Grant{submission.lane, timer, ticket_of(submission, weight), weight});
}

bool has_run_limit(const Submission& submission) noexcept {
  const TaskOptions* options = submission.options;
  return options != nullptr && (options->timeout || options->deadline);
}

// Whether the lane must know more of the permit than its weight, which takes an entry in its queue.
bool needs_entry(const Submission& submission) noexcept {
  const TaskOptions* options = submission.options;
  return submission.lane->settings().is_fair() ||
         (options != nullptr && (options->bytes > 0 || options->delay));
}

// As `try_acquire`, but a lane with no slot free counts no refusal.
bool grant_at_once(const Submission& queueing, PermitRequest& request) noexcept {
  Submission submission(queueing.executor, queueing.lane, queueing.key, queueing.options,
                        Submission::Mode::slot_or_nothing);
  LaneState& lane = *submission.lane;
  const int weight = weight_of(submission);
  const bool may_expire = lane.settings().max_wait() != never ||
                          (submission.options != nullptr && submission.options->max_wait);
  if (may_expire || has_run_limit(submission) || needs_entry(submission) ||
      !lane.room_waiters().empty() || take_slots(submission) != Reason::none) {
    return false;
  }
  LaneMetrics& metrics = lane.metrics();
  if (const unsigned shift = metrics.sample_shift(); ThreadContext::existing()->one_in(shift)) {
    const Nanos time = metrics.started(metrics.submitted(weight, shift, submission.key));
    metrics.set_sample_shift(metrics.shift_for_rate(time));
  }
  request.store([&] { return hand_out(submission, weight, nullptr); });
  request.phase = phase::ready | phase::task_left;  // No other thread knows of it.
  return true;
}

[[gnu::noinline]] std::optional<Permit> try_acquire_with_limit(Submission& submission, int weight) {
  LaneState& lane = *submission.lane;
  TaskControl::Owner timer = make_control(submission, nullptr, true);
  if (const Reason reason = take_slots(submission); reason != Reason::none) {
    static_cast<void>(refuse_routed(submission, reason, false));
    return std::nullopt;
  }
  TaskHeader(weight).attach_to(*timer);
  EndedTasks granted(lane);
  {
    const LaneLock lock(lane, granted.list());
    lock->pull_through(ticket_of(submission, weight));
    lock->start_timer(*timer, timer->run_limit(lane.clock()));
  }
  return hand_out(submission, weight, timer.release());
}

// Queues a request that is expected to get its slots, and takes it back if it has lost them to
// another.
[[gnu::noinline]] std::optional<Permit> try_acquire_through_queue(Submission& submission) {
  Future<Permit> future = acquire(submission);
  if (!future.admission()) {
    return std::nullopt;
  }
  if (!future.ready()) {
    EndedTasks ended(*submission.lane);
    LaneLock(*submission.lane, ended.list())->drop_if_pending(*state_of(future), Reason::no_slot);
  }
  try {
    return future.get();  // At worst, another thread is about to make it ready.
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The executor may be gone on return.
[[gnu::always_inline]] inline void settle_return(LaneState& lane, int weight) noexcept {
  Runtime& runtime = lane.runtime();
  bool is_late = false;
  {
    const HazardPointer hazard(ThreadContext::find(), &runtime);
    is_late = lane.quiescence().return_permit(weight);
  }
  if (is_late) [[unlikely]] {
    runtime.add_late_permits(-weight);
  }
}

void note_release(LaneState& lane, const LaneLock& lock, const TaskControl& permit,
                  int weight) noexcept {
  if (permit.budget_class != 0) {
    lane.overload().note_end(permit, never, lane.clock().now());
  }
  if (lane.settings().finds_own_limit()) {
    adapt_limit(lane, lock, weight, Reason::none);
  }
}

// `grant` is a copy, because a callback may destroy the permit.
[[gnu::noinline]] void release_under_lock(LaneState& lane, Grant grant) noexcept {
  EndedTasks granted(lane);
  bool holds_slots = true;
  {
    const LaneLock lock(lane, granted.list());
    if (grant.control != nullptr) {
      holds_slots = !grant.control->overran;
      TimerWheel::cancel(*grant.control);
      if (holds_slots) {
        lane.metrics().ended(grant.weight, Reason::none);
        note_release(lane, lock, *grant.control, grant.weight);
      }
    }
    if (holds_slots) {
      lock->pull_through(grant.ticket);
      lock->release_bytes(grant.control);
      lock->free(grant.weight, grant.control);
    }
  }
  if (holds_slots) {
    settle_return(lane, grant.weight);
  }
  if (grant.control != nullptr) {
    grant.control->release();
  }
}

}  // namespace

std::optional<Permit> try_acquire(Submission& submission) {
  const int weight = weight_of(submission);
  if (needs_entry(submission)) [[unlikely]] {
    return try_acquire_through_queue(submission);
  }
  if (has_run_limit(submission)) {
    return try_acquire_with_limit(submission, weight);
  }
  if (const Reason reason = take_slots(submission); reason != Reason::none) [[unlikely]] {
    static_cast<void>(refuse_routed(submission, reason, false));
    return std::nullopt;
  }
  if (submission.key != nullptr) {
    LaneMetrics& metrics = submission.lane->metrics();
    metrics.sample_key(*submission.key, metrics.sample_shift());
  }
  return hand_out(submission, weight, nullptr);
}

Future<Permit> acquire(Submission& submission) {
  LaneState& lane = *submission.lane;
  const int weight = weight_of(submission);
  const auto answer = [&](Admission admission, PermitRequest* request) {
    return Access::make<Future<Permit>>(admission, request, Origin{&lane.runtime(), &lane});
  };
  if (const Reason reason = check(submission); reason != Reason::none) {
    return answer(refuse_routed(submission, reason, false), nullptr);
  }
  std::unique_ptr<PermitRequest, FreeRequest> request(
      new (allocate_record(PermitRequest::operations.lines)) PermitRequest);
  if (!lane.locked().will_pull() && grant_at_once(submission, *request)) {
    return answer({lane.spec().name, Reason::none}, request.release());
  }
  submission.in_bulk = true;  // It needs no worker.
  const Admission admission = commit(submission, *request, true);
  if (!admission) {
    return answer(admission, nullptr);
  }
  // In the side list, or in the ring behind a permit that is, whoever frees its slots grants it.
  if (!lane.locked().will_pull() || lane.queue().limits().fair != 0) {
    EndedTasks granted(lane);
    LaneLock(lane, granted.list())->pull_permit(ticket_of(submission, weight));
  }
  return answer(admission, request.release());
}

void release(Grant& grant) noexcept {
  LaneState& lane = *std::exchange(grant.lane, nullptr);
  if (is_inherited(&lane.runtime())) [[unlikely]] {
    return;
  }
  const int weight = grant.weight;
  lane.metrics().releasing_permit();
  if (grant.control == nullptr) [[likely]] {
    if (lane.settings().finds_own_limit()) [[unlikely]] {
      adapt_limit(lane, weight, Reason::none);
    }
    lane.metrics().ended(weight, Reason::none);
    if (const auto next = lane.queue().free_permit(weight, grant.ticket);
        next != LaneQueue::Next::needs_lock) [[likely]] {
      if (next == LaneQueue::Next::entry) {
        lane.workers().wake(Demand::fresh);
      }
      lane.room_waiters().notify();
      settle_return(lane, weight);
      return;
    }
  }
  release_under_lock(lane, grant);
}

}  // namespace bulkhead::detail
