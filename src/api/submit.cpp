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

[[gnu::noinline]] Admission route_and_admit(Submission& submission, const Packer& packer,
                                            void* fn) {
  return route(submission) ? admit(submission, packer, fn) : refuse(submission, Reason::bad_route);
}

}  // namespace

Admission submit_packed(Submission& submission, const Packer& packer, void* fn) {
  return submission.lane != nullptr ? admit(submission, packer, fn)
                                    : route_and_admit(submission, packer, fn);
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
