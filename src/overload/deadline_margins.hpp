#pragma once

#include "platform/clock.hpp"
#include "platform/sync.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// Learns how much of its time a task must have left to be worth starting.
///
/// A task's budget is the time from its submission to its deadline. Each power of two of budgets
/// has its own margin, as a fraction of the budget. A task that waited and then missed its deadline
/// raises the margin, and one that was in time lowers it a little, so it settles where 1 in 64
/// miss. A margin that nothing has confirmed for a few budgets is forgotten.
///
/// A mean run time was rejected: it would drop short tasks because others are long, even while none
/// misses its deadline. Writers may race, which only loses a step.
class DeadlineMargins {
 public:
  /// A class of budgets. 0 stands for a task that says nothing about the margins.
  using Class = std::uint8_t;

  /// The class to report a task's outcome to, if it starts now.
  static Class class_of(Nanos waited, Nanos left) noexcept {
    const Nanos budget = after(waited, left);
    const auto width = std::bit_width(static_cast<std::uint64_t>(budget / microsecond));
    const bool has_waited = waited > budget / whole * (whole - largest);
    return has_waited && width < classes ? static_cast<Class>(width) : 0;
  }

  /// Whether any class may have a margin.
  [[nodiscard]] bool is_active(const Clock& clock) const noexcept {
    const Nanos until = active_until_.load(relaxed);
    return until != 0 && clock.coarse() < until;
  }

  /// Whether the task has less time left than its margin.
  [[nodiscard]] bool is_short(Nanos waited, Nanos left, Nanos time) const noexcept {
    const Class index = class_of(waited, left);
    return index != 0 && left < (waited + left) / whole * fraction(index, time);
  }

  void note_drop(Class index, Nanos time) noexcept { confirm(index, fraction(index, time), time); }
  void note_miss(Class index, Nanos time) noexcept {
    confirm(index, std::min(fraction(index, time) + step, largest), time);
  }
  void note_in_time(Class index) noexcept {
    if (const Nanos word = words_[index].load(relaxed); word % whole != 0) {
      words_[index].store(word - 1, relaxed);
    }
  }

 private:
  static constexpr unsigned classes = 32;  // Budgets of up to half an hour.
  static constexpr Nanos whole = 1024;
  static constexpr Nanos step = whole / 16;
  static constexpr Nanos largest = whole - step;  // So a task that has hardly waited always starts.
  static constexpr Nanos budgets_remembered = 4;

  [[nodiscard]] Nanos fraction(Class index, Nanos time) const noexcept {
    const Nanos word = words_[index].load(relaxed);
    return time < word ? word % whole : 0;
  }

  void confirm(Class index, Nanos fraction, Nanos time) noexcept {
    const Nanos until = time + (budgets_remembered * microsecond << index);
    words_[index].store(until - until % whole + fraction, relaxed);
    active_until_.store(std::max(until, active_until_.load(relaxed)), relaxed);
  }

  Atomic<Nanos> active_until_;
  // | when the margin is forgotten: 54 bits | the margin, in 1024ths of a budget: 10 bits |
  std::array<Atomic<Nanos>, classes> words_;
};

}  // namespace bulkhead::detail
