#pragma once

#include "platform/clock.hpp"

#include <bulkhead/detail/task.hpp>
#include <bulkhead/outcome.hpp>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>

namespace bulkhead::detail {

inline constexpr int max_slots = 1 << 20;

/// The user code that is still to run for an entry which no worker will finish.
enum class NextStep : std::uint8_t {
  release,  ///< It was dropped: destroy its captures, and make its future ready.
  stop,     ///< Stop its running task's token, which runs stop callbacks.
  report,   ///< Run its callback or `on_error`.
  grant,    ///< Run the callback of a permit that holds its slots.
};

/// What a queue entry carries besides its callable, in the one word that a 64-byte record spares.
///
///     queued: | submitted, in 128 ns ticks: 40 bits   | sample shift: 4 bits | weight - 1: 20 bits
///     | ended:  | 24 spare | next step: 8 | reason: 8   | 4 spare              | weight - 1: 20
///     bits |
///
/// The ticks are 0 unless the task was chosen for timing. They wrap after 39 hours.
class TaskHeader {
 public:
  static constexpr unsigned max_shift = 10;
  static constexpr unsigned ticks_at = 24;

  explicit TaskHeader(int weight) noexcept : word_(weight - 1) {
    assert(weight >= 1 && weight <= max_slots);
  }
  TaskHeader(int weight, unsigned shift, Nanos submitted) noexcept : TaskHeader(weight) {
    assert(shift <= max_shift);
    word_ |= std::max<std::uint64_t>(1, (submitted / tick) & tick_mask) << ticks_at;
    word_ |= shift << shift_at;
  }
  TaskHeader(int weight, Reason reason, NextStep step) noexcept : TaskHeader(weight) {
    word_ |= static_cast<std::uint64_t>(reason) << ticks_at;
    word_ |= static_cast<std::uint64_t>(step) << step_at;
  }

  static TaskHeader of(const Task& task) noexcept { return std::bit_cast<TaskHeader>(task.header); }
  void attach_to(Task& task) const noexcept { task.header = word_; }

  [[nodiscard]] int weight() const noexcept { return static_cast<int>(word_ % max_slots) + 1; }

  // While it is queued.
  [[nodiscard]] bool timed() const noexcept { return word_ >> ticks_at != 0; }
  /// Weight 1, and not timed.
  [[nodiscard]] bool is_zero() const noexcept { return word_ == 0; }
  /// A timed task stands for 2^shift tasks.
  [[nodiscard]] unsigned shift() const noexcept { return word_ % (1U << ticks_at) >> shift_at; }
  [[nodiscard]] Nanos age(Nanos at) const noexcept {
    const std::uint64_t ticks = (at / tick - (word_ >> ticks_at)) & tick_mask;
    const bool is_in_future = ticks > tick_mask - second / tick;
    return is_in_future ? 0 : static_cast<Nanos>(ticks) * tick;
  }

  // Once it has ended.
  [[nodiscard]] Reason reason() const noexcept { return static_cast<Reason>(word_ >> ticks_at); }
  [[nodiscard]] NextStep next_step() const noexcept {
    return static_cast<NextStep>(word_ >> step_at);
  }

 private:
  static constexpr Nanos tick = 128;
  static constexpr std::uint64_t tick_mask = (std::uint64_t{1} << 40) - 1;
  static constexpr unsigned shift_at = 20;
  static constexpr unsigned step_at = 32;

  std::uint64_t word_;
};

}  // namespace bulkhead::detail
