#pragma once

#include "memory/record_cache.hpp"
#include "platform/sync.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace bulkhead::detail {

/// What the library keeps for each thread that uses it. A context outlives its thread and is
/// reused by a later one, so threads that come and go cost no memory.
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

  /// For a thread that is about to sleep. If the pool is large, it returns the thread's free
  /// records, each of which may keep a page resident. Otherwise it costs one shared load.
  static void trim_caches() noexcept;

  /// True once in 2^shift calls, at random.
  bool one_in(unsigned shift) noexcept { return next_random() <= ~0U >> shift; }

  /// A random number for jitter. Its low bits are as usable as its high ones.
  std::uint32_t random() noexcept {
    const std::uint32_t value = next_random();
    return value ^ value >> 16;
  }

  /// The thread's round-robin counter for tasks with no key. Each thread starts at another value.
  std::size_t& next_partition() noexcept { return next_partition_; }

 private:
  friend class HazardPointer;

  enum class State : std::uint8_t {
    owned,
    unowned,
    /// Its thread did not survive a `fork`, and may have been half way through changing a cache.
    orphaned,
  };

  static ThreadContext* adopt() noexcept;
  static ThreadContext* create() noexcept;
  bool try_claim() noexcept;
  static void on_thread_exit(void* context) noexcept;
  static void on_fork_in_child() noexcept;

  // Lehmer's generator, with a multiplier from Steele and Vigna. Only its high bits are good.
  std::uint32_t next_random() noexcept { return random_ *= 0x93d765ddU; }

  static inline constinit thread_local ThreadContext* current = nullptr;
  // The head of the list of all contexts, which only grows.
  static inline constinit Atomic<ThreadContext*> newest;
  // Hazard pointers of threads that have no context. They protect every executor.
  static inline constinit Atomic<int> hazards_without_context;
  static const int fork_handler;

  Atomic<const void*> hazard_;  // Written by the owning thread.
  std::uint32_t random_ = 1;    // Always odd.
  Atomic<State> state_{State::owned};
  std::size_t next_partition_ = 0;
  ThreadContext* older_ = nullptr;
  std::array<RecordCache, max_record_lines> caches_;
};

}  // namespace bulkhead::detail
