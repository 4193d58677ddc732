#pragma once

#include <bulkhead/detail/cache_line.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// Starts to fetch memory that this thread will write. Any address is harmless. It is always
/// inlined, or GCC finds that it has no effect and drops the call.
[[gnu::always_inline]] inline void claim_lines(const void* start, std::size_t lines) noexcept {
  __builtin_prefetch(start, 1);
  for (std::size_t line = 1; line < lines; ++line) [[unlikely]] {
    const std::uintptr_t address = std::bit_cast<std::uintptr_t>(start) + line * cache_line;
    __builtin_prefetch(std::bit_cast<const void*>(address), 1);
  }
}

}  // namespace bulkhead::detail
