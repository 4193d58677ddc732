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

[[gnu::noinline]] Admission refuse_route(const Submission& submission) noexcept {
  Core& core = Core::of(*submission.executor);
  core.bad_routes.fetch_add(1, relaxed);
  return {core.no_lane, Reason::bad_route};
}

[[gnu::noinline]] Admission prepare_in_full(Submission& submission, std::size_t lines) {
  if (const Reason reason = check(submission); reason != Reason::none) {
    return refuse(submission, reason);
  }
  submission.context = &ThreadContext::get();
  submission.record = submission.context->allocate(lines);
  return {submission.lane->spec.name, Reason::none};
}

// The common case calls nothing, so it saves no registers.
[[gnu::always_inline]] inline Admission prepare_routed(Submission& submission, std::size_t lines) {
  ThreadContext* context = ThreadContext::existing();
  if (submission.options != nullptr || context == nullptr || context->cache(lines).empty() ||
      !find_easy_place(submission, 1)) [[unlikely]] {
    return prepare_in_full(submission, lines);
  }
  submission.context = context;
  submission.record = context->cache(lines).take(lines);
  return {submission.lane->spec.name, Reason::none};
}

[[gnu::noinline]] Admission route_and_prepare(Submission& submission, std::size_t lines) {
  return route(submission) ? prepare_routed(submission, lines) : refuse_route(submission);
}

}  // namespace

Admission prepare(Submission& submission, std::size_t lines) {
  return submission.lane != nullptr ? prepare_routed(submission, lines)
                                    : route_and_prepare(submission, lines);
}

Admission refuse_empty(Submission& submission) noexcept {
  return route(submission) ? refuse(submission, Reason::empty_task) : refuse_route(submission);
}

}  // namespace detail
}  // namespace bulkhead
