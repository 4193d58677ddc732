#pragma once

#include "memory/depot.hpp"
#include "platform/prefetch.hpp"

#include <bulkhead/detail/task.hpp>

#include <array>
#include <cassert>
#include <cstddef>
#include <memory>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace bulkhead::detail {

/// One thread's free records of one size, which is `lines` cache lines.
///
/// It is the top of the record pool's three layers, which follow Bonwick's magazine allocator.
/// Submitters take records and workers free them, so records travel back in batches through the
/// depot. Below the depot are the slabs, whose unused pages `PoolTrimmer` releases.
class RecordCache {
 public:
  RecordCache() = default;
  RecordCache(const RecordCache&) = delete;
  RecordCache& operator=(const RecordCache&) = delete;

  [[nodiscard]] bool empty() const noexcept { return top_[-1] == nullptr; }
  /// Only when it is empty. Throws `std::bad_alloc`.
  void refill(std::size_t lines);

  [[gnu::always_inline]] void* take(std::size_t lines) noexcept {
    assert(!empty());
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
    ASAN_POISON_MEMORY_REGION(record, lines * cache_line);
    *top_ = record;
    if (++top_ == std::to_address(records_.end())) [[unlikely]] {
      spill(lines);
    }
  }

  /// Returns all its records to the pool.
  void flush(std::size_t lines) noexcept;

  /// Frees a record for a thread that has no cache. It needs no memory.
  static void put_uncached(void* record, std::size_t lines) noexcept;

 private:
  static constexpr std::size_t batch = depot::magazine_records;
  // A record was last read on a worker's core. Asking for it this many tasks ahead hides the miss.
  static constexpr std::size_t lookahead = 12;

  void spill(std::size_t lines) noexcept;
  void** bottom() noexcept { return records_.data() + lookahead; }

  // A stack, above `lookahead` nulls that let `take` prefetch without a bounds check.
  std::array<void*, lookahead + batch + batch / 4> records_{};
  void** top_ = bottom();
};

}  // namespace bulkhead::detail
