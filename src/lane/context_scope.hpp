#pragma once

#include "lane/lane_core.hpp"
#include "lane/watched.hpp"

#include <any>
#include <optional>

namespace bulkhead::detail {

/// Puts a task's context on this thread for a scope, if the executor has a context hook.
class ContextScope {
 public:
  explicit ContextScope(const Watched& watched) noexcept : hook_(watched.lane->host.context) {
    if (hook_.capture && watched.extras != nullptr) {
      try {
        own_.emplace(hook_.capture());
        hook_.restore(watched.extras->context);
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
