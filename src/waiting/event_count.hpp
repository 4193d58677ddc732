#pragma once

#include "platform/sync.hpp"

#include <climits>
#include <cstdint>

namespace bulkhead::detail {

/// Lets threads sleep until a condition holds, with no lock on either side.
///
/// A notifier makes the condition true and then reads this word. A waiter writes this word and then
/// tests the condition. Both steps are sequentially consistent, so one of them sees the other.
///
///     | epoch: 30 bits | phase: 2 bits |
class EventCount {
 public:
  /// Wakes every waiter. With none, it is one load.
  [[gnu::always_inline]] void notify() noexcept {
    if (const std::uint32_t word = word_.load(); word % epoch != no_waiter) [[unlikely]] {
      wake(word);
    }
  }

  /// Sleeps, unless `ready()`. It may return early, so the caller tests its condition again.
  template <class Ready>
  void wait(Nanos until, Ready ready) noexcept {
    std::uint32_t word = word_.load();
    while (word % epoch != waiting && !word_.compare_exchange(word, next(word, waiting))) {
    }
    word = word % epoch == waiting ? word : next(word, waiting);
    if (!ready()) {
      futex_wait(word_.address(), word, until);
    }
  }

 private:
  static constexpr std::uint32_t no_waiter = 0;
  static constexpr std::uint32_t waiting = 1;
  // The system call may not have been made yet. Other notifiers repeat it, so that one which is
  // frozen here holds up nobody.
  static constexpr std::uint32_t waking = 2;
  static constexpr std::uint32_t epoch = 4;

  static std::uint32_t next(std::uint32_t word, std::uint32_t phase) noexcept {
    return word - word % epoch + epoch + phase;
  }

  [[gnu::noinline]] void wake(std::uint32_t word) noexcept {
    while (word % epoch == waiting && !word_.compare_exchange(word, next(word, waking))) {
    }
    if (word % epoch != no_waiter) {
      word = word % epoch == waking ? word : next(word, waking);
      futex_wake(word_.address(), INT_MAX);
      word_.compare_exchange(word, next(word, no_waiter));
    }
  }

  Atomic<std::uint32_t> word_;
};

}  // namespace bulkhead::detail
