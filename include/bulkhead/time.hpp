#pragma once

#include <chrono>
#include <ratio>

namespace bulkhead {

/// Nanoseconds, from any `std::chrono::duration`. It saturates where a plain conversion would
/// overflow, so `hours::max()` means "for ever" and `hours::min()` "long ago".
class Duration : public std::chrono::nanoseconds {
 public:
  constexpr Duration() noexcept : duration(0) {}

  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> value) noexcept
      : duration(saturate(value)) {}

 private:
  template <class Rep, class Period>
  static constexpr duration saturate(std::chrono::duration<Rep, Period> value) noexcept {
    const std::chrono::duration<double, std::nano> wide = value;
    constexpr double edge = 9.2e18;  // Just inside 2^63, with room for rounding.
    if (wide.count() > -edge && wide.count() < edge) {
      using Factor = std::ratio_divide<Period, std::nano>;
      // With a factor such as 100000/9, the exact way could overflow before it divides.
      return Factor::num == 1 || Factor::den == 1 ? std::chrono::duration_cast<duration>(value)
                                                  : std::chrono::duration_cast<duration>(wide);
    }
    return wide.count() < 0 ? min() : max();
  }
};

/// A time point of the steady clock, from one in any unit. It saturates as `Duration` does.
class Deadline
    : public std::chrono::time_point<std::chrono::steady_clock, std::chrono::nanoseconds> {
 public:
  template <class Unit>
  constexpr Deadline(std::chrono::time_point<std::chrono::steady_clock, Unit> when) noexcept
      : time_point(Duration{when.time_since_epoch()}) {}

  /// As far ahead as `when` is now. A later change of the system's clock does not move it.
  template <class Unit>
  Deadline(std::chrono::time_point<std::chrono::system_clock, Unit> when) noexcept
      : time_point(from_system_time(Duration{when.time_since_epoch()})) {}

 private:
  static duration from_system_time(duration when) noexcept {
    const duration system_now = std::chrono::system_clock::now().time_since_epoch();
    const duration offset = std::chrono::steady_clock::now().time_since_epoch() - system_now;
    duration::rep steady = 0;
    if (when == duration::max() || __builtin_add_overflow(when.count(), offset.count(), &steady)) {
      return when.count() < 0 ? duration::min() : duration::max();
    }
    return duration(steady);
  }
};

}  // namespace bulkhead
