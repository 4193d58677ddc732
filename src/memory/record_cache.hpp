#pragma once

#include "platform/prefetch.hpp"

#include <bulkhead/detail/task.hpp>

#include <array>
#include <cstddef>
#include <memory>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace bulkhead::detail {

/// One thread's stock of free records of one size.
///
/// Submitters take records and workers free them, so they travel back in batches through a depot
/// that the whole process shares. Records are never returned to the system: the pool stays at its
/// peak.
class RecordCache {
 public:
  struct ListNode;

  // Large enough that the depot's atomics and cache misses come to under a nanosecond a record.
  static constexpr std::size_t batch = 256;

  RecordCache() = default;
  RecordCache(const RecordCache&) = delete;
  RecordCache& operator=(const RecordCache&) = delete;

  [[nodiscard]] bool empty() const noexcept { return top_[-1] == nullptr; }
  /// Throws `std::bad_alloc`.
  void refill(std::size_t lines);

  /// It must not be empty.
  [[gnu::always_inline]] void* take(std::size_t lines) noexcept {
    void* record = *--top_;
    claim_lines(*(top_ - lookahead), lines);
    ASAN_UNPOISON_MEMORY_REGION(record, lines * cache_line);
    return record;
  }

  [[gnu::always_inline]] void put(void* record, std::size_t lines) noexcept {
    // A line that this thread has only read stays shared, and between distant cores taking a
    // shared line costs several times more than taking a written one.
    *static_cast<volatile std::byte*>(record) = {};
    for (std::size_t line = 1; line < lines; ++line) [[unlikely]] {
      static_cast<volatile std::byte*>(record)[line * cache_line] = {};
    }
    ASAN_POISON_MEMORY_REGION(
        static_cast<std::byte*>(record) + sizeof(void*),  // A `ListNode` may go there.
        lines * cache_line - sizeof(void*));
    *top_ = record;
    if (++top_ == std::to_address(records_.end())) [[unlikely]] {
      spill(lines);
    }
  }

  /// For a thread that has no cache, or a depot that cannot grow. It needs no memory.
  static void put_uncached(void* record, std::size_t lines) noexcept;

 private:
  // A record was last read on a worker's core. Asking for it this many tasks ahead hides the miss.
  static constexpr std::size_t lookahead = 12;

  void spill(std::size_t lines) noexcept;

  [[nodiscard]] std::size_t count() const noexcept { return top_ - records_.data() - lookahead; }

  // A stack, above `lookahead` nulls that spare `take` a test.
  std::array<void*, lookahead + batch + batch / 4> records_{};
  void** top_ = records_.data() + lookahead;
  ListNode* adopted_ = nullptr;
};

}  // namespace bulkhead::detail
