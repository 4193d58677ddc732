#include "executor/core.hpp"
#include "lane/admit.hpp"

#include <bulkhead/submitter.hpp>

namespace bulkhead::detail {
namespace {

[[gnu::always_inline]] inline bool route(Submission& submission) noexcept {
  if (submission.lane == nullptr) {
    Router& router = Core::of(*submission.executor).router();
    submission.lane = submission.key != nullptr ? router.route(*submission.key)
                                                : router.route_without_key(weight_of(submission));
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
    return refuse_routed(submission, reason, false);
  }
  Core::of(*submission.executor).router().count_bad_route();
  return {&no_admission().lane(), Reason::bad_route};
}

std::shared_ptr<void> begin_bulk(Submission& submission) noexcept {
  submission.in_bulk = true;
  return route(submission) ? submission.lane->share() : submission.executor->shared_from_this();
}

void finish_bulk(Submission& submission) noexcept {
  if (submission.lane != nullptr) {
    submission.lane->workers().wake(Demand::fresh);
  }
}

}  // namespace bulkhead::detail
