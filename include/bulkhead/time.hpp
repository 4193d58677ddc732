#pragma once

#include <chrono>
#include <ratio>

namespace bulkhead {

/// Any `std::chrono::duration`, in nanoseconds. It saturates where a plain conversion would
/// overflow, so `hours::max()` means "for ever" and `hours::min()` "long ago".
class Duration {
 public:
  constexpr Duration() noexcept = default;

  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> value) noexcept {
    using std::chrono::nanoseconds;
    const double wide = std::chrono::duration<double, std::nano>(value).count();
    constexpr double edge = 9.2e18;  // Just inside 2^63, with room for rounding.
    if (wide > -edge && wide < edge) {
      value_ = std::chrono::duration_cast<nanoseconds>(value);
    } else {
      value_ = wide < 0 ? nanoseconds::min() : nanoseconds::max();
    }
  }

  constexpr operator std::chrono::nanoseconds() const noexcept { return value_; }
  [[nodiscard]] constexpr auto count() const noexcept { return value_.count(); }
  friend constexpr auto operator<=>(const Duration&, const Duration&) = default;

 private:
  std::chrono::nanoseconds value_{};
};

/// Any time point of the steady clock. It saturates as `Duration` does.
class Deadline {
 public:
  template <class Unit>
  constexpr Deadline(std::chrono::time_point<std::chrono::steady_clock, Unit> when) noexcept
      : since_epoch_(when.time_since_epoch()) {}

  [[nodiscard]] constexpr Duration time_since_epoch() const noexcept { return since_epoch_; }

 private:
  Duration since_epoch_;
};

}  // namespace bulkhead
