#pragma once

#include "lane/lane_state.hpp"
#include "locked/task_control.hpp"

#include <bulkhead/detail/submission.hpp>

// How a submission gets into its lane, or is refused. It has been routed by now.
namespace bulkhead::detail {

inline int weight_of(const Submission& submission) noexcept {
  return submission.options != nullptr ? submission.options->weight : 1;
}

inline bool may_queue(const Submission& submission) noexcept {
  return submission.mode == Submission::Mode::may_queue;
}

// As `screen` and `submit_record`.
Admission screen_routed(Submission& submission) noexcept;
Admission admit(Submission& submission, Task& task);

// The steps of `admit`, which permits take too.

/// Checks the options and finds a place. A submission that may wait for room passes when full.
Reason check(Submission& submission) noexcept;

/// Publishes `entry` at the place that was found, or at a later one if another takes it first. The
/// entry is null for a permit that gets its slots at once.
Reason publish(Submission& submission, int weight, Task* entry) noexcept;

/// Publishes any task that has been checked. If it says no or throws, the task is still the
/// caller's. `is_permit` says that `task` is a permit's future.
Admission commit(Submission& submission, Task& task, bool is_permit);

/// Counts the refusal. `is_key_sampled` says that the lane's hot keys have had their chance.
Admission refuse_routed(const Submission& submission, Reason reason, bool is_key_sampled) noexcept;

/// Copies the options that bound a task's run.
void set_run_limits(TaskControl& control, const TaskOptions& options) noexcept;

}  // namespace bulkhead::detail
