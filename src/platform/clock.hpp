#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <limits>

// The one seam for time. No other file of the core reads a clock of the system.
namespace bulkhead::detail {

/// Nanoseconds: a length of time, or a point on a steady clock.
using Nanos = std::int64_t;

inline constexpr Nanos microsecond = 1000;
inline constexpr Nanos millisecond = 1000 * microsecond;
inline constexpr Nanos second = 1000 * millisecond;
inline constexpr Nanos never = std::numeric_limits<Nanos>::max();

/// The system's steady clock, for threads that spin or sleep. Tasks are timed by a `Clock`.
inline Nanos now() noexcept {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return time.count();
}

inline Nanos read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * second + time.tv_nsec;
}

/// `start + length`, saturating at `never`. A negative length has already passed at `start`.
constexpr Nanos after(Nanos start, Nanos length) noexcept {
  if (length <= 0) {
    return start;
  }
  return length > never - start ? never : start + length;
}

/// An executor's time: the system's steady clock, or one that only `set` moves.
class Clock {
 public:
  Clock() = default;
  /// A manual clock, for one thread. `start` is positive.
  explicit Clock(Nanos start) noexcept : manual_(start) {}

  [[nodiscard]] bool is_manual() const noexcept { return manual_ != 0; }
  void set(Nanos time) noexcept { manual_ = time; }

  [[nodiscard]] Nanos now() const noexcept { return is_manual() ? manual_ : detail::now(); }

  /// The time of the kernel's last tick, which is never ahead of `now` and far cheaper to read.
  [[nodiscard]] Nanos coarse() const noexcept {
    return is_manual() ? manual_ : read_clock(CLOCK_MONOTONIC_COARSE);
  }

  /// Reads the exact clock only if `moment` is near.
  [[nodiscard]] bool has_passed(Nanos moment) const noexcept {
    constexpr Nanos many_ticks = 250 * millisecond;
    return moment != never && coarse() + many_ticks >= moment && now() >= moment;
  }

 private:
  Nanos manual_ = 0;
};

}  // namespace bulkhead::detail
