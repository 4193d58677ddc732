#include "lane/permits.hpp"

#include "lane/admission.hpp"
#include "lane/section.hpp"

#include <memory>
#include <new>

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

[[gnu::always_inline]] inline bool take_slots(Submission& submission, Grant& grant) noexcept {
  const int weight = weight_of(submission);
  Reason reason = check(submission);
  if (reason == Reason::none) {
    reason = publish(submission, weight, nullptr);
  }
  if (reason != Reason::none) {
    static_cast<void>(refuse(submission, reason));
    return false;
  }
  grant.lane = submission.lane;
  grant.ticket = submission.place.sum_before + weight;
  grant.weight = weight;
  return true;
}

std::optional<Permit> hand_out(const Grant& grant) noexcept {
  grant.lane->ledger.settle_grant(grant.weight);
  grant.lane->tell_drainers();
  return std::optional<Permit>(std::in_place, grant);
}

std::optional<Permit> try_acquire_with_limit(Submission& submission) {
  LaneCore& lane = *submission.lane;
  WatchedOwner timer(&Watched::make(lane, nullptr));
  timer->is_permit = true;
  timer->add_extras().host = lane.host.shared_from_this();
  set_run_limits(*timer, *submission.options);
  Grant grant;
  if (!take_slots(submission, grant)) {
    return std::nullopt;
  }
  Label(grant.weight).attach_to(*timer);
  grant.timer = timer.release();
  Aftermath aftermath(lane);
  {
    Section section(aftermath);
    section.pull_through(grant.ticket);
    section.start_timer(*grant.timer, now());
  }
  return hand_out(grant);
}

// False if its timeout has already taken the slots back.
[[gnu::noinline]] bool free_under_lock(const Grant& grant, Aftermath& aftermath) noexcept {
  LaneCore& lane = *grant.lane;
  Section section(aftermath);
  if (grant.timer != nullptr) {
    if (grant.timer->overran) {
      return false;
    }
    TimerWheel::cancel(*grant.timer);
    lane.counters.note_end(grant.weight);
  }
  section.pull_through(grant.ticket);
  const Nanos time = now();
  DrainRate& rate = lane.counters.drain_rate;
  rate.note(time, lane.queue.progress().released + grant.weight,
            std::max<Nanos>(time - rate.last_activity(), 1));
  section.free(grant.weight);
  return true;
}

}  // namespace

std::optional<Permit> try_acquire(Submission& submission) {
  if (const TaskOptions* options = submission.options;
      options != nullptr && (options->timeout || options->deadline)) {
    return try_acquire_with_limit(submission);
  }
  Grant grant;
  return take_slots(submission, grant) ? hand_out(grant) : std::nullopt;
}

Future<Permit> acquire(Submission& submission) {
  LaneCore& lane = *submission.lane;
  if (const Reason reason = check(submission); reason != Reason::none) {
    return Future<Permit>(refuse(submission, reason));
  }
  submission.context = &ThreadContext::get();
  std::unique_ptr<PermitRequest, FreeRequest> request(
      new (allocate_record(PermitRequest::operations.lines)) PermitRequest);
  submission.in_bulk = true;  // It needs no worker.
  const Admission admission = commit_with_options(submission, *request, true);
  if (!admission) {
    return Future<Permit>(admission);
  }
  // In the backlog, whoever frees its slots grants it.
  Aftermath aftermath(lane);
  Section(aftermath).pull_through(submission.place.sum_before + weight_of(submission));
  return {admission, request.release(), {&lane.host, &lane}};
}

void release(const Grant& grant) noexcept {
  LaneCore& lane = *grant.lane;
  Host& host = lane.host;
  Aftermath aftermath(lane);
  lane.note_peaks();
  bool held = true;
  if (grant.timer == nullptr) [[likely]] {
    lane.counters.note_end(grant.weight);
  }
  if (grant.timer == nullptr && lane.queue.free_permit(grant.weight, grant.ticket)) [[likely]] {
    lane.offer_work(FairShare::Line::quiet);
    lane.room.notify();
  } else {
    held = free_under_lock(grant, aftermath);
  }
  bool is_late = false;
  if (held) {
    const Visit visit(ThreadContext::find(), &host);
    is_late = lane.ledger.return_permit(grant.weight);
    lane.tell_drainers();
  }
  if (is_late) {
    host.add_late_permits(-grant.weight);
  }
  if (grant.timer != nullptr && grant.timer->owners.fetch_sub(1) == 1) {
    grant.timer->destroy();
  }
}

}  // namespace bulkhead::detail
