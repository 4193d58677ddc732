#pragma once

#include "platform/clock.hpp"
#include "platform/tsan.hpp"

#include <bulkhead/detail/cache_line.hpp>

#include <atomic>
#include <cstdint>
#include <mutex>

// The one seam for atomics, locks and sleeping. The model checker replaces this header and
// compiles the rest unchanged.
//
// An operation is sequentially consistent unless it names a weaker order. A program may run
// ThreadSanitizer against an ordinary build of this library, so `Atomic` also reports each ordering
// to the sanitizer if its runtime is there.
namespace bulkhead::detail {

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquiring = std::memory_order_acquire;
inline constexpr auto releasing = std::memory_order_release;
inline constexpr auto sequential = std::memory_order_seq_cst;

using Mutex = std::mutex;

/// Reports the orderings of one atomic operation, which runs during its lifetime.
class Reported {
 public:
  [[gnu::always_inline]] Reported(const void* address, bool releases, bool acquires) noexcept
      : address_(address), acquires_(acquires) {
    if (!tsan::instrumented && releases) {
      tsan::release(address);
    }
  }
  Reported(const Reported&) = delete;
  Reported& operator=(const Reported&) = delete;
  [[gnu::always_inline]] ~Reported() {
    if (!tsan::instrumented && acquires_) {
      tsan::acquire(address_);
    }
  }

 private:
  const void* address_;
  bool acquires_;
};

template <class T, class Storage = std::atomic<T>>
class Atomic {
 public:
  constexpr Atomic() noexcept = default;
  constexpr Atomic(T initial) noexcept : value_(initial) {}
  explicit Atomic(T* target) noexcept : value_(*target), target_(target) {}

  [[gnu::always_inline]] T load(std::memory_order order = sequential) const noexcept {
    const Reported reported(address(), false, order != relaxed);
    return value_.load(order);
  }
  [[gnu::always_inline]] void store(T value, std::memory_order order = sequential) noexcept {
    const Reported reported(address(), order != relaxed, false);
    value_.store(value, order);
  }
  [[gnu::always_inline]] T exchange(T value, std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.exchange(value, order);
  }
  /// On failure, `expected` gets the current value.
  [[gnu::always_inline]] bool compare_exchange(T& expected, T desired,
                                               std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.compare_exchange_strong(expected, desired, order);
  }
  [[gnu::always_inline]] T fetch_add(T amount, std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.fetch_add(amount, order);
  }
  [[gnu::always_inline]] T fetch_sub(T amount, std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.fetch_sub(amount, order);
  }
  [[gnu::always_inline]] T fetch_or(T bits, std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.fetch_or(bits, order);
  }
  [[gnu::always_inline]] T fetch_and(T bits, std::memory_order order = sequential) noexcept {
    const Reported reported = both_ways(order);
    return value_.fetch_and(bits, order);
  }

  [[nodiscard]] const void* address() const noexcept {
    if constexpr (owns_value) {
      return &value_;
    } else {
      return target_;
    }
  }

 private:
  static constexpr bool owns_value = std::is_same_v<Storage, std::atomic<T>>;
  struct Nothing {};

  [[gnu::always_inline]] Reported both_ways(std::memory_order order) const noexcept {
    return {address(), order != relaxed, order != relaxed};
  }

  Storage value_{};
  [[no_unique_address]] std::conditional_t<owns_value, Nothing, const T*> target_{};
};

/// Atomic access to a plain field of a public record, given its address.
template <class T>
using AtomicView = Atomic<T, std::atomic_ref<T>>;

struct Pair {
  std::uint64_t first;
  std::uint64_t second;
};

/// Two words that change together and are read one at a time: a 16-byte load is a write on some
/// processors, and would take the cache line away from its writer.
///
/// It is the plain path's only atomic, so it reports nothing itself: its users say what they hand
/// over.
class alignas(16) AtomicPair {
 public:
  /// Only before another thread can see it.
  void initialize(Pair value) noexcept { both_ = join(value); }

  [[nodiscard, gnu::always_inline]] std::uint64_t first(
      std::memory_order order = sequential) const noexcept {
    return half(0, order);
  }
  [[nodiscard, gnu::always_inline]] std::uint64_t second(
      std::memory_order order = sequential) const noexcept {
    return half(1, order);
  }

  [[gnu::always_inline]] bool compare_exchange(Pair expected, Pair desired) noexcept {
    return __sync_bool_compare_and_swap(&both_, join(expected), join(desired));
  }

 private:
  __extension__ using Both = unsigned __int128;
  using Half [[gnu::may_alias]] = std::uint64_t;
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

  static Both join(Pair value) noexcept { return Both{value.second} << 64 | value.first; }

  [[nodiscard, gnu::always_inline]] std::uint64_t half(int index,
                                                       std::memory_order order) const noexcept {
    if constexpr (tsan::instrumented) {  // It pairs up only atomics of one size.
      return static_cast<std::uint64_t>(__atomic_load_n(&both_, static_cast<int>(order)) >>
                                        (64 * index));
    } else {
      return __atomic_load_n(reinterpret_cast<const Half*>(&both_) + index,
                             static_cast<int>(order));
    }
  }

  Both both_;
};

/// Sleeps while the 32-bit word at `address` holds `expected`. May return early.
void futex_wait(const void* address, std::uint32_t expected, Nanos until) noexcept;
/// Harmless on memory that has since been freed or reused.
void futex_wake(const void* address, int threads) noexcept;

void yield_cpu() noexcept;
/// The CPU that this thread runs on, without a system call. Negative if it is not known.
int current_cpu() noexcept;

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

}  // namespace bulkhead::detail
