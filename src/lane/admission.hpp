#pragma once

#include "lane/frame.hpp"
#include "lane/lane_core.hpp"
#include "lane/watched.hpp"
#include "memory/hazard_pointer.hpp"
#include "queue/label.hpp"

#include <bulkhead/detail/submission.hpp>

// How a submission gets into its lane, or is refused.
namespace bulkhead::detail {

inline int weight_of(const Submission& submission) noexcept {
  return submission.options != nullptr ? submission.options->weight : 1;
}

// As `screen` and `submit_record`, once it is routed.
Admission screen_routed(Submission& submission) noexcept;
Admission admit(Submission& submission, Task& task);

[[gnu::always_inline]] inline bool may_queue(const Submission& submission) noexcept {
  return submission.mode == Submission::Mode::may_queue;
}

Reason find_exact_place(Submission& submission, int weight) noexcept;

[[gnu::always_inline]] inline Reason find_place(Submission& submission, int weight) noexcept {
  return submission.lane->queue.find_easy_place(submission.place, weight, may_queue(submission))
             ? Reason::none
             : find_exact_place(submission, weight);
}

/// `key_counted` says that the lane's hot keys have already had their chance to see the key.
Admission count_refusal(const Submission& submission, Reason reason, bool key_counted) noexcept;

/// Checks the options and finds a place. A submission that may wait for room passes when full.
Reason check_with_options(Submission& submission) noexcept;

[[gnu::always_inline]] inline Reason check(Submission& submission) noexcept {
  return submission.options == nullptr ? find_place(submission, 1) : check_with_options(submission);
}

Reason publish_after_lost_race(Submission& submission, int weight, Task* entry) noexcept;

/// Publishes `entry` at the place that was found, or at the next if another took it.
[[gnu::always_inline]] inline Reason publish(Submission& submission, const Place& place, int weight,
                                             Task* entry) noexcept {
  return submission.lane->queue.publish(place, weight, entry)
             ? Reason::none
             : publish_after_lost_race(submission, weight, entry);
}

/// The label of a task that is timed. Its key is sampled too, unless it was screened.
Label sample(const Submission& submission, int weight, unsigned shift) noexcept;

[[gnu::always_inline]] inline bool is_to_be_timed(ThreadContext& context, unsigned shift) noexcept {
  return context.one_in(shift);
}

[[gnu::always_inline]] inline Label label_for(const Submission& submission, int weight,
                                              ThreadContext& context) noexcept {
  const unsigned shift = submission.lane->sample_shift.load(relaxed);
  return is_to_be_timed(context, shift) ? sample(submission, weight, shift) : Label(weight);
}

[[gnu::always_inline]] inline Reason publish_task(Submission& submission, const Place& place,
                                                  Task& entry, Label label) noexcept {
  submission.lane->arrivals.note(place, label);
  return publish(submission, place, label.weight(), &entry);
}

[[gnu::always_inline]] inline Admission accept(const Submission& submission,
                                               LaneCore& lane) noexcept {
  if (!submission.in_bulk) [[likely]] {
    lane.offer_work(FairShare::Line::quiet);
  }
  return {lane.spec.name, Reason::none};
}

/// Publishes any task that has been checked. If it says no or throws, the task is still the
/// caller's. `is_permit` says that `task` is a permit's future.
Admission commit(Submission& submission, Task& task, bool is_permit);

/// Copies the options that bound a task's run.
void set_run_limits(Watched& watched, const TaskOptions& options) noexcept;

}  // namespace bulkhead::detail
