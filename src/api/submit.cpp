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

// `find` says why the task is refused, or finds its place.
template <class Find>
[[gnu::noinline]] Reason prepare_in_full(Submission& submission, std::size_t lines, Find find) {
  const Reason reason = find(submission);
  if (reason == Reason::none) {
    submission.context = &ThreadContext::get();
    submission.record = submission.context->allocate(lines);
  }
  return reason;
}

// The common case calls nothing, so it saves no registers.
[[gnu::always_inline]] inline Reason prepare_routed(Submission& submission, std::size_t lines) {
  ThreadContext* context = ThreadContext::existing();
  if (submission.options != nullptr || context == nullptr || tsan::is_outside()) [[unlikely]] {
    return prepare_in_full(submission, lines, [](Submission& any) { return check(any); });
  }
  RecordCache& cache = context->cache(lines);
  if (!find_easy_place(submission, 1) || cache.empty()) [[unlikely]] {
    return prepare_in_full(submission, lines,
                           [](Submission& plain) { return find_exact_place(plain, 1); });
  }
  submission.context = context;
  submission.record = cache.take(lines);
  return Reason::none;
}

[[gnu::noinline]] Reason route_and_prepare(Submission& submission, std::size_t lines) {
  return route(submission) ? prepare_routed(submission, lines) : Reason::bad_route;
}

}  // namespace

Reason prepare(Submission& submission, std::size_t lines) {
  return submission.lane != nullptr ? prepare_routed(submission, lines)
                                    : route_and_prepare(submission, lines);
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
