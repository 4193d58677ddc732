#pragma once

#include "memory/thread_context.hpp"
#include "platform/sync.hpp"

namespace bulkhead::detail {

/// Keeps an executor's memory alive for a scope that runs no user code.
///
/// Once a task is published or settled, another thread may destroy its executor, although the
/// thread that published or settled it still has a wake-up to make. That same write makes the
/// hazard pointer visible to the destroyer, so setting one needs no fence and no shared counter.
///
/// A thread has one hazard slot, so the end of an inner scope also ends the outer protection.
class HazardPointer {
 public:
  /// `context` is the calling thread's, or null if it could not get one.
  [[gnu::always_inline]] HazardPointer(ThreadContext* context, const void* executor) noexcept
      : context_(context) {
    if (context_ != nullptr) [[likely]] {
      context_->hazard_.store(executor, relaxed);
    } else {
      ThreadContext::hazards_without_context.fetch_add(1);
    }
  }
  HazardPointer(const HazardPointer&) = delete;
  HazardPointer& operator=(const HazardPointer&) = delete;
  [[gnu::always_inline]] ~HazardPointer() {
    if (context_ != nullptr) [[likely]] {
      context_->hazard_.store(nullptr, releasing);  // Pairs with the acquire in wait_for_none().
    } else {
      ThreadContext::hazards_without_context.fetch_sub(1);
    }
  }

  /// Sleeps until no thread protects `executor`.
  static void wait_for_none(const void* executor) noexcept;

 private:
  ThreadContext* context_;
};

}  // namespace bulkhead::detail
