#pragma once

#include "checker/checker.hpp"

#include <bulkhead/detail/task.hpp>

#include <cstring>

namespace bulkhead::detail {

/// Never reuses a record, and spoils a freed one so that the checker sees any later use.
class RecordCache {
 public:
  static bool empty() noexcept { return false; }
  static void refill(std::size_t /*lines*/) {}
  static void flush(std::size_t /*lines*/) noexcept {}
  static void* take(std::size_t lines) { return model::allocate(lines * cache_line); }

  static void put(void* record, std::size_t lines) noexcept {
    model::require(std::memcmp(record, &model::destroyed, sizeof(model::destroyed)) != 0,
                   "a record was freed twice");
    std::memset(record, model::poison, lines * cache_line);
  }
  static void put_uncached(void* record, std::size_t lines) noexcept { put(record, lines); }
};

}  // namespace bulkhead::detail
