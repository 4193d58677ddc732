#pragma once

#include <bulkhead/options.hpp>

#include <any>
#include <optional>

namespace bulkhead::detail {

/// Puts a task's context on this thread for a scope, if the executor has a context hook.
class ContextScope {
 public:
  /// It does nothing if `context` is null.
  ContextScope(const ContextHook& hook, const std::any* context) noexcept : hook_(hook) {
    if (hook_.capture && context != nullptr) {
      try {
        own_.emplace(hook_.capture());
        hook_.restore(*context);
      } catch (...) {  // The task must still end.
      }
    }
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    if (own_) {
      try {
        hook_.restore(*own_);
      } catch (...) {  // So must the thread go on.
      }
    }
  }

 private:
  const ContextHook& hook_;
  std::optional<std::any> own_;
};

}  // namespace bulkhead::detail
