#pragma once

#include "platform/prefetch.hpp"

#include <bulkhead/detail/task.hpp>

#include <array>
#include <cstddef>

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
  struct Aside;

  // Large enough that the depot's atomics and cache misses come to under a nanosecond a record.
  static constexpr std::size_t batch = 128;

  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  /// Throws `std::bad_alloc`.
  void refill(std::size_t lines);

  /// It must not be empty.
  [[gnu::always_inline]] void* take(std::size_t lines) noexcept {
    void* record = records_[--count_];
    if (count_ >= lookahead) {
      claim_lines(records_[count_ - lookahead], lines);
    }
    ASAN_UNPOISON_MEMORY_REGION(record, lines * cache_line);
    return record;
  }

  [[gnu::always_inline]] void put(void* record, std::size_t lines) noexcept {
    // A line that this thread has only read stays shared, and between distant cores taking a
    // shared line costs several times more than taking a written one.
    for (std::size_t line = 0; line < lines; ++line) {
      static_cast<volatile std::byte*>(record)[line * cache_line] = {};
    }
    ASAN_POISON_MEMORY_REGION(
        static_cast<std::byte*>(record) + sizeof(void*),  // An `Aside` may go there.
        lines * cache_line - sizeof(void*));
    records_[count_++] = record;
    if (count_ == records_.size()) [[unlikely]] {
      spill(lines);
    }
  }

  /// For a thread that has no cache, or a depot that cannot grow. It needs no memory.
  static void put_aside(void* record, std::size_t lines) noexcept;

 private:
  // A record was last read on a worker's core. Asking for it this many tasks ahead hides the miss.
  static constexpr std::size_t lookahead = 12;

  void spill(std::size_t lines) noexcept;

  std::size_t count_ = 0;
  Aside* adopted_ = nullptr;
  std::array<void*, batch + batch / 2> records_;
};

}  // namespace bulkhead::detail
