#include "lane/permits.hpp"

#include "executor/registry.hpp"
#include "lane/admission.hpp"
#include "lane/section.hpp"
#include "lane/timing.hpp"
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

[[gnu::always_inline]] inline bool take_slots(Submission& submission, int weight) noexcept {
  Reason reason = check(submission);
  if (reason == Reason::none) {
    reason = publish(submission, submission.place, weight, nullptr);
  }
  if (reason != Reason::none) [[unlikely]] {
    static_cast<void>(count_refusal(submission, reason, false));
  }
  return reason == Reason::none;
}

std::uint64_t ticket_of(const Submission& submission) noexcept {
  return submission.place.sum_before + weight_of(submission);
}

[[gnu::always_inline]] inline std::optional<Permit> hand_out(const Submission& submission,
                                                             int weight, Watched* timer) noexcept {
  LaneCore& lane = *submission.lane;
  lane.ledger.settle_grant(weight);
  lane.tell_drainers();
  return std::optional<Permit>(std::in_place, lane, weight, ticket_of(submission), timer);
}

bool is_bound_by_time(const Submission& submission) noexcept {
  const TaskOptions* options = submission.options;
  return submission.lane->spec.max_wait != never ||
         (options != nullptr && (options->max_wait || options->timeout || options->deadline));
}

// As `try_acquire`, but a lane with no slot free counts no refusal.
bool grant_at_once(const Submission& queueing, PermitRequest& request) noexcept {
  Submission submission(queueing.executor, queueing.lane, queueing.key, queueing.options,
                        Submission::Mode::slot_or_nothing);
  const int weight = weight_of(submission);
  if (is_bound_by_time(submission) || !submission.lane->room.empty() ||
      find_place(submission, weight) != Reason::none ||
      publish(submission, submission.place, weight, nullptr) != Reason::none) {
    return false;
  }
  LaneCore& lane = *submission.lane;
  if (const unsigned shift = lane.sample_shift.load(relaxed);
      ThreadContext::existing()->one_in(shift)) {
    const Nanos time = now();
    note_grant(lane, Label(weight, shift, time), time);
  }
  request.store([&] { return *hand_out(submission, weight, nullptr); });
  request.phase = phase::ready | phase::task_left;  // No other thread knows of it.
  return true;
}

[[gnu::noinline]] std::optional<Permit> try_acquire_with_limit(Submission& submission, int weight) {
  LaneCore& lane = *submission.lane;
  WatchedOwner timer(&Watched::make(lane, nullptr));
  timer->is_permit = true;
  timer->add_extras().host = lane.host.shared_from_this();
  set_run_limits(*timer, *submission.options);
  if (!take_slots(submission, weight)) {
    return std::nullopt;
  }
  Label(weight).attach_to(*timer);
  Aftermath aftermath(lane);
  {
    Section section(aftermath);
    section.pull_through(ticket_of(submission));
    section.start_timer(*timer, now());
  }
  return hand_out(submission, weight, timer.release());
}

// The executor may be gone on return.
[[gnu::always_inline]] inline void enter_return(LaneCore& lane, int weight) noexcept {
  Host& host = lane.host;
  bool is_late = false;
  {
    const HazardPointer hazard(ThreadContext::find(), &host);
    is_late = lane.ledger.return_permit(weight);
    lane.tell_drainers();
  }
  if (is_late) [[unlikely]] {
    host.add_late_permits(-weight);
  }
}

// False if its timeout has already taken the slots back.
bool free_in(Section& section, LaneCore& lane, const Grant& grant, bool sampled) noexcept {
  if (grant.timer != nullptr) {
    if (grant.timer->overran) {
      return false;
    }
    TimerWheel::cancel(*grant.timer);
    lane.counters.note_end(grant.weight);
  }
  section.pull_through(grant.ticket);
  if (sampled) {
    const Nanos time = now();
    DrainRate& rate = lane.counters.drain_rate;
    rate.note(time, lane.queue.progress().released + grant.weight,
              std::max<Nanos>(time - rate.last_activity(), 1));
  }
  section.free(grant.weight);
  return true;
}

// By value, because a callback may destroy the permit.
[[gnu::noinline]] void release_under_lock(LaneCore& lane, Grant grant, bool sampled) noexcept {
  Aftermath aftermath(lane);
  bool held = false;
  {
    Section section(aftermath);
    held = free_in(section, lane, grant, sampled);
  }
  if (held) {
    enter_return(lane, grant.weight);
  }
  if (grant.timer != nullptr) {
    grant.timer->leave_permit();
  }
}

}  // namespace

std::optional<Permit> try_acquire(Submission& submission) {
  const int weight = weight_of(submission);
  if (const TaskOptions* options = submission.options;
      options != nullptr && (options->timeout || options->deadline)) {
    return try_acquire_with_limit(submission, weight);
  }
  if (!take_slots(submission, weight)) {
    return std::nullopt;
  }
  return hand_out(submission, weight, nullptr);
}

Future<Permit> acquire(Submission& submission) {
  LaneCore& lane = *submission.lane;
  if (const Reason reason = check(submission); reason != Reason::none) {
    return Future<Permit>(refuse(submission, reason));
  }
  std::unique_ptr<PermitRequest, FreeRequest> request(
      new (allocate_record(PermitRequest::operations.lines)) PermitRequest);
  if (!lane.backlog.will_pull() && grant_at_once(submission, *request)) {
    return {{lane.spec.name, Reason::none}, request.release(), {&lane.host, &lane}};
  }
  submission.in_bulk = true;  // It needs no worker.
  const Admission admission = commit(submission, *request, true);
  if (!admission) {
    return Future<Permit>(admission);
  }
  // In the backlog, or in the ring behind one that is, whoever frees its slots grants it.
  if (!lane.backlog.will_pull()) {
    Aftermath aftermath(lane);
    Section(aftermath).see_to_permit(ticket_of(submission));
  }
  return {admission, request.release(), {&lane.host, &lane}};
}

void release(Grant& grant) noexcept {
  LaneCore& lane = *std::exchange(grant.lane, nullptr);
  if (is_inherited(&lane.host)) [[unlikely]] {
    return;
  }
  const int weight = grant.weight;
  const bool sampled = is_release_sampled(lane);
  // Sampling spares a lane whose slots are known to have been full the measuring of its queue.
  if (sampled || lane.counters.peak_active.current() < lane.queue.terms().slots) {
    lane.note_peaks();
  }
  if (grant.timer == nullptr) [[likely]] {
    lane.counters.note_end(weight);
    if (const auto next = lane.queue.free_permit(weight, grant.ticket);
        next != LaneQueue::Next::needs_lock) [[likely]] {
      if (next == LaneQueue::Next::entry) {
        lane.offer_work(FairShare::Line::quiet);
      }
      lane.room.notify();
      enter_return(lane, weight);
      return;
    }
  }
  release_under_lock(lane, grant, sampled);
}

}  // namespace bulkhead::detail
