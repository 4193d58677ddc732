#pragma once

#include "platform/sync.hpp"

#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// What one thread of an executor is doing, for readers of stats. Only that thread writes it.
class Activity {
 public:
  enum class Kind : std::uint8_t { idle, task, callback };

  struct Reading {
    Kind kind;
    std::size_t lane;
    std::uint64_t serial;  ///< Changes with each task or callback.
    Nanos since;           ///< 0 if the thread did not read the clock.
  };

  void set_lane(std::size_t lane) noexcept { lane_.store(lane, relaxed); }

  [[gnu::always_inline]] void begin(Kind kind) noexcept {
    word_.store((word_.load(relaxed) | kind_mask) + 1 + static_cast<std::uint64_t>(kind), relaxed);
  }

  /// Gives the current task or callback its starting time.
  void set_start(Nanos time) noexcept {
    since_.store(time, relaxed);
    timed_word_.store(word_.load(relaxed), releasing);  // Pairs with the acquire in read().
  }

  [[nodiscard]] Reading read() const noexcept {
    const std::uint64_t word = word_.load(relaxed);
    const bool is_timed = timed_word_.load(acquiring) == word;
    return {static_cast<Kind>(word & kind_mask), lane_.load(relaxed), word,
            is_timed ? since_.load(relaxed) : 0};
  }

 private:
  static constexpr std::uint64_t kind_mask = 3;

  Atomic<std::uint64_t> word_;        // | serial: 62 bits | kind: 2 bits |
  Atomic<std::uint64_t> timed_word_;  // The word that `since_` belongs to.
  Atomic<Nanos> since_;
  Atomic<std::size_t> lane_;
};

}  // namespace bulkhead::detail
