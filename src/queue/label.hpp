#pragma once

#include "platform/clock.hpp"

#include <bulkhead/detail/task.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace bulkhead::detail {

inline constexpr int max_slots = 1 << 20;

/// What a queued task carries besides its callable, in the one word that a 64-byte record spares.
///
///     | submitted, in 128 ns ticks: 40 bits | sample shift: 4 bits | weight - 1: 20 bits |
///
/// The ticks are 0 unless the task was chosen for timing. They wrap after 39 hours.
class Label {
 public:
  static constexpr unsigned max_shift = 10;
  static constexpr unsigned ticks_at = 24;

  explicit Label(int weight) noexcept : word_(weight - 1) {}
  Label(int weight, unsigned shift, Nanos submitted) noexcept
      : word_(std::max<std::uint64_t>(1, (submitted / tick) & tick_mask) << ticks_at |
              shift << shift_at | (weight - 1)) {}

  static Label of(const Task& task) noexcept { return std::bit_cast<Label>(task.label); }
  void attach_to(Task& task) const noexcept { task.label = word_; }

  [[nodiscard]] int weight() const noexcept { return static_cast<int>(word_ % max_slots) + 1; }
  [[nodiscard]] bool timed() const noexcept { return word_ >> ticks_at != 0; }
  /// Weight 1, and not timed.
  [[nodiscard]] bool is_bare() const noexcept { return word_ == 0; }
  /// A timed task stands for 2^shift tasks.
  [[nodiscard]] unsigned shift() const noexcept { return word_ % (1U << ticks_at) >> shift_at; }

  [[nodiscard]] Nanos age(Nanos at) const noexcept {
    const std::uint64_t ticks = (at / tick - (word_ >> ticks_at)) & tick_mask;
    return ticks > tick_mask - second / tick ? 0 : static_cast<Nanos>(ticks) * tick;  // Or future.
  }

 private:
  static constexpr Nanos tick = 128;
  static constexpr std::uint64_t tick_mask = (std::uint64_t{1} << 40) - 1;

  static constexpr unsigned shift_at = 20;

  std::uint64_t word_;
};

}  // namespace bulkhead::detail
