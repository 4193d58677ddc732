#include "lane/admission.hpp"

#include "waiting/patience.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

[[gnu::noinline]] Admission admit_any(Submission& submission, const Packer& packer, void* fn) {
  if (const Reason reason = check(submission); reason != Reason::none) {
    return count_refusal(submission, reason, false);
  }
  submission.context = &ThreadContext::get();
  Task& task = packer.pack(submission.context->allocate(packer.lines), fn);
  submission.task = &task;
  const Admission admission = [&] {
    try {
      return commit(submission, task, false);
    } catch (...) {
      packer.unpack(task, fn);
      throw;
    }
  }();
  if (!admission) {
    packer.unpack(task, fn);
  }
  return admission;
}

[[gnu::always_inline]] inline Admission admit_plain(Submission& submission, const Packer& packer,
                                                    void* fn, ThreadContext& context,
                                                    const Place& place, void* memory) {
  Task& task = packer.pack(memory, fn);
  submission.task = &task;
  const Label label = label_for(submission, 1, context);
  label.attach_to(task);
  Reason reason = Reason::none;
  {
    const Visit visit(&context, &submission.lane->host);
    reason = publish_task(submission, place, task, label);
    if (reason == Reason::none) [[likely]] {
      return accept(submission);
    }
  }
  const Admission refusal = count_refusal(submission, reason, true);
  packer.unpack(task, fn);
  return refusal;
}

[[gnu::noinline]] Admission admit_plain_exactly(Submission& submission, const Packer& packer,
                                                void* fn, ThreadContext& context) {
  if (const Reason reason = find_exact_place(submission, 1); reason != Reason::none) {
    return count_refusal(submission, reason, false);
  }
  return admit_plain(submission, packer, fn, context, submission.place,
                     context.allocate(packer.lines));
}

}  // namespace

[[gnu::noinline]] Label sample(const Submission& submission, int weight, unsigned shift) noexcept {
  const Nanos time = now();
  if (submission.key != nullptr) {
    submission.lane->hot_keys.add(submission.key->text(), shift, time);
  }
  return {weight, shift, time};
}

Admission count_refusal(const Submission& submission, Reason reason, bool key_counted) noexcept {
  // Refusals come in floods while the workers, who set the sampling rate, may be stuck.
  constexpr std::uint64_t counted_exactly = 256;
  constexpr unsigned flood_shift = 6;
  LaneCore& lane = *submission.lane;
  const std::uint64_t earlier = lane.counters.refused.count(reason);
  if (submission.key != nullptr && !key_counted) {
    const unsigned shift = earlier < counted_exactly ? 0 : flood_shift;
    if (ThreadContext* context = ThreadContext::find();
        context != nullptr && context->one_in(shift)) {
      lane.hot_keys.add(submission.key->text(), shift, now());
    }
  }
  const Admission verdict = lane.verdict(reason);
  if (reason == Reason::queue_full) {
    lane.counters.peak_pending.note(verdict.limit());
  }
  return verdict;
}

Reason find_exact_place(Submission& submission, int weight) noexcept {
  LaneCore& lane = *submission.lane;
  return lane.queue.find_place(submission.place, weight,
                               submission.mode == Submission::Mode::may_queue,
                               [&] { return Frame::inside(lane.host); });
}

// Two cores that take turns at the tail pay a cache miss each for every task. If the loser waits,
// the winner gets a run of tasks for one miss.
Reason publish_after_lost_race(Submission& submission, int weight, Task* entry) noexcept {
  constexpr Nanos first_wait = 2 * microsecond;
  constexpr Nanos longest_wait = 8 * microsecond;
  if (ThreadContext* context = ThreadContext::existing()) {
    context->note_rival();
  }
  for (Nanos wait = first_wait;; wait = std::min(2 * wait, longest_wait)) {
    busy_wait(now(), wait);
    const Reason reason = find_place(submission, weight);
    if (reason != Reason::none || submission.lane->queue.publish(submission.place, weight, entry)) {
      return reason;
    }
  }
}

Admission admit(Submission& submission, const Packer& packer, void* fn) {
  ThreadContext* context = ThreadContext::existing();
  if (submission.options != nullptr || submission.lane->watches_all || packer.needs_token ||
      context == nullptr || tsan::is_outside()) [[unlikely]] {
    return admit_any(submission, packer, fn);
  }
  RecordCache& cache = context->cache(packer.lines);
  if (context->has_rivals()) [[unlikely]] {
    submission.lane->queue.ring().prefetch_tail(context->last_cell(submission.lane->spec.index));
  }
  Place place{};
  if (!find_easy_place(submission, place, 1) || cache.empty()) [[unlikely]] {
    return admit_plain_exactly(submission, packer, fn, *context);
  }
  return admit_plain(submission, packer, fn, *context, place, cache.take(packer.lines));
}

void finish_bulk(Submission& submission) noexcept {
  if (submission.lane != nullptr) {
    submission.lane->offer_work(FairShare::Line::quiet);
  }
}

}  // namespace bulkhead::detail
