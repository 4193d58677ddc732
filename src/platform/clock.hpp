#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <limits>

namespace bulkhead::detail {

/// Nanoseconds: a length of time, or a point on the steady clock.
using Nanos = std::int64_t;

inline constexpr Nanos microsecond = 1000;
inline constexpr Nanos millisecond = 1000 * microsecond;
inline constexpr Nanos second = 1000 * millisecond;
inline constexpr Nanos never = std::numeric_limits<Nanos>::max();

inline Nanos now() noexcept {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return time.count();
}

inline Nanos read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * second + time.tv_nsec;
}

/// A time that is not after now, and far cheaper to read. It is the kernel's last tick.
inline Nanos recently() noexcept { return read_clock(CLOCK_MONOTONIC_COARSE); }

/// Reads the exact clock only if `moment` is near.
inline bool has_passed(Nanos moment) noexcept {
  constexpr Nanos many_ticks = 250 * millisecond;
  return moment != never && recently() + many_ticks >= moment && now() >= moment;
}

/// Saturates at `never`. A negative length has already passed at `start`.
constexpr Nanos after(Nanos start, Nanos length) noexcept {
  if (length <= 0) {
    return start;
  }
  return length > never - start ? never : start + length;
}

}  // namespace bulkhead::detail
