#pragma once

#include <bulkhead/options.hpp>

#include <any>
#include <optional>

namespace bulkhead::detail {

/// In a `catch` block: tells `on_error` what a context hook threw, as a failure of the lane that
/// this thread is working for. `lane/lane_state.cpp` defines it.
void report_hook_error() noexcept;

/// Puts a task's context on this thread for a scope, if the executor has a context hook.
class ContextScope {
 public:
  /// It does nothing if `context` is null.
  ContextScope(const ContextHook& hook, const std::any* context) noexcept : hook_(hook) {
    if (hook_.capture && context != nullptr) {
      try {
        own_.emplace(hook_.capture());
        hook_.restore(*context);
      } catch (...) {
        report_hook_error();
      }
    }
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    if (own_) {
      try {
        hook_.restore(*own_);
      } catch (...) {
        report_hook_error();
      }
    }
  }

 private:
  const ContextHook& hook_;
  std::optional<std::any> own_;
};

}  // namespace bulkhead::detail
