#pragma once

#include "lane/find_place.hpp"
#include "lane/lane_state.hpp"
#include "locked/task_control.hpp"

#include <bulkhead/detail/submission.hpp>

// How a submission gets into its lane, or is refused. It has been routed by now.
namespace bulkhead::detail {

inline int weight_of(const Submission& submission) noexcept {
  return submission.options != nullptr ? submission.options->weight : 1;
}

// As `screen` and `submit_record`.
Admission screen_routed(Submission& submission) noexcept;
Admission admit(Submission& submission, Task& task);

// The steps of `admit`, which permits take too.

Request request_of(const Submission& submission) noexcept;

/// Checks the options, and whether the lane has room. A submission that may wait for room passes
/// when the lane is full.
Reason check(Submission& submission) noexcept;

/// Publishes any task that has been checked. If it says no or throws, the task is still the
/// caller's. `is_permit` says that `task` is a permit's future.
Admission commit(Submission& submission, Task& task, bool is_permit);

/// Null for a plain task. Throws `std::bad_alloc`, or what the context hook throws.
TaskControl::Owner make_control(const Submission& submission, Task* task, bool is_permit);

/// Counts the refusal. `is_key_sampled` says that the lane's hot keys have had their chance.
Admission refuse_routed(const Submission& submission, Reason reason, bool is_key_sampled) noexcept;

}  // namespace bulkhead::detail
