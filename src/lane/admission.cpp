#include "lane/admission.hpp"

#include "waiting/deference.hpp"

namespace bulkhead::detail {
namespace {

// Refusals come in floods while the workers, who set the sampling rate, may be stuck.
constexpr std::uint64_t refusals_counted_exactly = 256;
constexpr unsigned flood_shift = 6;

[[gnu::noinline]] void sample_key(const Submission& submission, unsigned shift) noexcept {
  if (ThreadContext* context = ThreadContext::find();
      context != nullptr && context->one_in(shift)) {
    submission.lane->hot_keys.add(submission.key->text(), shift, now());
  }
}

[[gnu::noinline]] Admission admit_any(Submission& submission, Task& task) {
  const Reason reason = submission.screened ? Reason::none : check(submission);
  return reason == Reason::none ? commit(submission, task, false)
                                : count_refusal(submission, reason, false);
}

// After an attempt to publish.
Admission answer(const Submission& submission, Reason reason) noexcept {
  return reason == Reason::none ? accept(submission, *submission.lane)
                                : count_refusal(submission, reason, true);
}

constexpr int untimed = -1;

// `timed_at` is the sample shift, or `untimed`. Flattened, because plain refusals all come here.
[[gnu::noinline, gnu::flatten]] Admission admit_plain(Submission& submission, Task& task,
                                                      int timed_at) noexcept {
  LaneCore& lane = *submission.lane;
  if (const Reason reason = find_exact_place(submission, 1); reason != Reason::none) {
    return count_refusal(submission, reason, submission.screened);
  }
  const Label label = timed_at != untimed ? sample(submission, 1, timed_at) : Label(1);
  label.attach_to(task);
  const HazardPointer hazard(ThreadContext::existing(), &lane.host);
  return answer(submission, publish_task(submission, submission.place, task, label));
}

[[gnu::noinline]] Admission admit_after_lost_race(Submission& submission, Task& task) noexcept {
  const HazardPointer hazard(ThreadContext::existing(), &submission.lane->host);
  return answer(submission, publish_after_lost_race(submission, 1, &task));
}

}  // namespace

[[gnu::noinline]] Label sample(const Submission& submission, int weight, unsigned shift) noexcept {
  const Nanos time = now();
  if (submission.key != nullptr && !submission.screened) {
    submission.lane->hot_keys.add(submission.key->text(), shift, time);
  }
  return {weight, shift, time};
}

Admission count_refusal(const Submission& submission, Reason reason, bool key_counted) noexcept {
  LaneCore& lane = *submission.lane;
  const std::uint64_t earlier = lane.counters.refused.count(reason);
  if (submission.key != nullptr && !key_counted) {
    sample_key(submission, earlier < refusals_counted_exactly ? 0 : flood_shift);
  }
  const Admission verdict = lane.verdict(reason);
  if (reason == Reason::queue_full) {
    lane.counters.peak_pending.note(verdict.limit());
  }
  return verdict;
}

Reason find_exact_place(Submission& submission, int weight) noexcept {
  LaneCore& lane = *submission.lane;
  return lane.queue.find_place(submission.place, weight, may_queue(submission),
                               [&] { return Frame::inside(lane.host); });
}

[[gnu::noinline]] Reason publish_after_lost_race(Submission& submission, int weight,
                                                 Task* entry) noexcept {
  for (;;) {
    callers_deference.stand_aside();
    const Reason reason = find_place(submission, weight);
    if (reason != Reason::none || submission.lane->queue.publish(submission.place, weight, entry)) {
      return reason;
    }
  }
}

Admission screen_routed(Submission& submission) noexcept {
  LaneCore& lane = *submission.lane;
  if (const Reason reason = check(submission); reason != Reason::none) {
    return count_refusal(submission, reason, false);
  }
  if (submission.key != nullptr) {  // It may be a view of the callable, which is about to move.
    sample_key(submission, lane.sample_shift.load(relaxed));
  }
  submission.screened = true;
  return {lane.spec.name, Reason::none};
}

// All but the commonest case leave by a tail call, so that this keeps its values in registers.
Admission admit(Submission& submission, Task& task) {
  LaneCore& lane = *submission.lane;
  if (submission.options != nullptr || lane.watches_all || task.ops->needs_token ||
      tsan::is_outside()) [[unlikely]] {
    return admit_any(submission, task);
  }
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  if (const unsigned shift = lane.sample_shift.load(relaxed); is_to_be_timed(context, shift))
      [[unlikely]] {
    return admit_plain(submission, task, static_cast<int>(shift));
  }
  Place place{};
  if (!lane.queue.find_easy_place(place, 1, may_queue(submission))) [[unlikely]] {
    return admit_plain(submission, task, untimed);
  }
  Label(1).attach_to(task);
  if (const HazardPointer hazard(&context, &lane.host); lane.queue.publish(place, 1, &task))
      [[likely]] {
    return accept(submission, lane);
  }
  return admit_after_lost_race(submission, task);
}

void finish_bulk(Submission& submission) noexcept {
  if (submission.lane != nullptr) {
    submission.lane->offer_work(FairShare::Line::quiet);
  }
}

}  // namespace bulkhead::detail
