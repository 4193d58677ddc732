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
    submission.lane = submission.core->route(submission.key);
  }
  return submission.lane != nullptr;
}

[[gnu::noinline]] Admission refuse_route(const Submission& submission) noexcept {
  submission.core->bad_routes.fetch_add(1, relaxed);
  return {submission.core->no_lane, Reason::bad_route};
}

}  // namespace

Admission prepare(Submission& submission, std::size_t lines) {
  if (!route(submission)) [[unlikely]] {
    return refuse_route(submission);
  }
  if (const Reason reason = check(submission); reason != Reason::none) {
    return refuse(submission, reason);
  }
  submission.record = ThreadContext::get().allocate(lines);
  return {submission.lane->spec.name, Reason::none};
}

Admission refuse_empty(Submission& submission) noexcept {
  return route(submission) ? refuse(submission, Reason::empty_task) : refuse_route(submission);
}

}  // namespace detail
}  // namespace bulkhead
