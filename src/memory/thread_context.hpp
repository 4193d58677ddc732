#pragma once

#include "memory/record_cache.hpp"
#include "platform/sync.hpp"

#include <array>
#include <cstdint>
#include <new>

namespace bulkhead::detail {

/// What the library keeps for each thread that uses it. A context outlives its thread and passes
/// whole to a later one, so threads that come and go cost no memory.
class alignas(cache_line) ThreadContext {
 public:
  /// Null only if memory ran out.
  static ThreadContext* find() noexcept { return current != nullptr ? current : adopt(); }

  static ThreadContext& get() {
    ThreadContext* context = find();
    if (context == nullptr) [[unlikely]] {
      throw std::bad_alloc();
    }
    return *context;
  }

  /// Null if this thread has none yet.
  static ThreadContext* existing() noexcept { return current; }

  [[gnu::always_inline]] RecordCache& cache(std::size_t lines) noexcept {
    return caches_[lines - 1];
  }

  [[gnu::always_inline]] void free(void* record, std::size_t lines) noexcept {
    cache(lines).put(record, lines);
  }

  /// True once in 2^shift calls, at random.
  bool one_in(unsigned shift) noexcept {
    // Lehmer's generator, with a multiplier from Steele and Vigna. The high bits are the good ones.
    random_ *= 0x93d765ddU;
    return random_ <= ~0U >> shift;
  }

  /// The cell that this thread last went for in a lane, only to prefetch: it may be another lane's.
  const void*& last_cell(std::size_t lane) noexcept {
    return last_cells_[lane % last_cells_.size()];
  }

  /// Whether it has ever lost the race for a lane's tail.
  [[nodiscard]] bool has_rivals() const noexcept { return has_rivals_; }
  void note_rival() noexcept { has_rivals_ = true; }

 private:
  friend class Visit;

  static ThreadContext* adopt() noexcept;
  static void leave(void* context) noexcept;

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local ThreadContext* current =
      nullptr;

  Atomic<const void*> visiting_;
  std::uint32_t random_ = 1;  // Always odd.
  Atomic<bool> taken_{true};
  bool has_rivals_ = false;
  ThreadContext* older_ = nullptr;
  std::array<RecordCache, max_record_lines> caches_;
  std::array<const void*, 128> last_cells_{};
};

/// Keeps an executor's memory alive for a scope that runs no user code: a hazard pointer.
///
/// Once a task is published or settled, another thread may destroy its executor, yet the thread
/// that did so still has a wake-up to make. That publishing or settling is what makes this mark
/// visible to the destroyer, so the mark needs no fence and no shared counter.
class Visit {
 public:
  [[gnu::always_inline]] Visit(ThreadContext* context, const void* executor) noexcept
      : context_(context) {
    if (context_ != nullptr) [[likely]] {
      context_->visiting_.store(executor, relaxed);
    } else {
      strangers.fetch_add(1);
    }
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  [[gnu::always_inline]] ~Visit() {
    if (context_ != nullptr) [[likely]] {
      context_->visiting_.store(nullptr, releasing);  // Pairs with the load in wait_for_none().
    } else {
      strangers.fetch_sub(1);
    }
  }

  static void wait_for_none(const void* executor) noexcept;

 private:
  // Visitors that could not get a context.
  static inline constinit Atomic<int> strangers;

  ThreadContext* context_;
};

}  // namespace bulkhead::detail
