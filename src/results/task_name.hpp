#pragma once

#include <string_view>

namespace bulkhead::detail {

/// Which task something is about. Either part may be unknown.
struct TaskName {
  std::string_view key{};
  const char* label = nullptr;

  [[nodiscard]] bool empty() const noexcept { return key.empty() && label == nullptr; }
};

}  // namespace bulkhead::detail
