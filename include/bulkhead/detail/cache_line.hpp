#pragma once

#include <cstddef>

namespace bulkhead::detail {

inline constexpr std::size_t cache_line = 64;

/// How many lines so many bytes take up.
constexpr std::size_t lines_for(std::size_t bytes) noexcept {
  return (bytes + cache_line - 1) / cache_line;
}

}  // namespace bulkhead::detail
