#include "executor/core.hpp"
#include "lane/admission.hpp"

#include <bulkhead/submitter.hpp>

namespace bulkhead {

// Never read, so a static executor may be used before this is initialized.
const TaskOptions Submitter::defaults{};

namespace detail {
namespace {

[[gnu::always_inline]] inline bool route(Submission& submission) noexcept {
  if (submission.lane == nullptr) {
    submission.lane = Core::of(*submission.executor).route(submission.key);
  }
  return submission.lane != nullptr;
}

[[gnu::noinline]] Admission route_and_admit(Submission& submission, Task& task) {
  return route(submission) ? admit(submission, task) : refuse(submission, Reason::bad_route);
}

}  // namespace

Admission screen(Submission& submission) noexcept {
  return route(submission) ? screen_routed(submission) : refuse(submission, Reason::bad_route);
}

Admission submit_record(Submission& submission, Task& task) {
  return submission.lane != nullptr ? admit(submission, task) : route_and_admit(submission, task);
}

Admission refuse(Submission& submission, Reason reason) noexcept {
  if (reason != Reason::bad_route && route(submission)) {
    return count_refusal(submission, reason, false);
  }
  Core::of(*submission.executor).bad_routes.fetch_add(1, relaxed);
  return {&no_admission().lane(), Reason::bad_route};
}

}  // namespace detail
}  // namespace bulkhead
