#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace bulkhead::svg {

/// 1, 2 or 5 times a power of ten, of which at most five cover `range`.
inline double round_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= range) {
      return factor * power;
    }
  }
  return 10 * power;
}

/// A scale with round ticks that covers some values. Plots that share one can be compared by eye.
class Axis {
 public:
  /// From 0, for counts.
  static Axis linear(const std::vector<double>& values) {
    const double top = values.empty() ? 1 : std::max(1.0, std::ranges::max(values));
    const double step = std::max(1.0, round_step(top));
    Axis axis;
    for (int tick = 0; (tick - 1) * step < top; ++tick) {
      axis.ticks_.push_back(tick * step);
    }
    return axis;
  }

  /// In powers of ten. It does not show a value of 0.
  static Axis logarithmic(const std::vector<double>& values) {
    std::vector<double> shown = values;
    std::erase(shown, 0.0);
    if (shown.empty()) {
      shown.push_back(1e-3);
    }
    const auto [least, most] = std::ranges::minmax(shown);
    Axis axis;
    axis.is_logarithmic_ = true;
    for (auto power = static_cast<int>(std::floor(std::log10(least)));
         power <= std::floor(std::log10(most)) + 1; ++power) {
      axis.ticks_.push_back(std::pow(10, power));
    }
    return axis;
  }

  [[nodiscard]] const std::vector<double>& ticks() const { return ticks_; }
  [[nodiscard]] bool is_logarithmic() const { return is_logarithmic_; }
  [[nodiscard]] bool shows(double value) const { return !is_logarithmic_ || value > 0; }

  /// From 0 at the first tick to 1 at the last.
  [[nodiscard]] double position(double value) const {
    return is_logarithmic_
               ? std::log(value / ticks_.front()) / std::log(ticks_.back() / ticks_.front())
               : value / ticks_.back();
  }

 private:
  std::vector<double> ticks_;
  bool is_logarithmic_ = false;
};

}  // namespace bulkhead::svg
