#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// A vertical axis that several plots share, so that they can be compared by eye.
class Axis {
 public:
  /// From 0, for counts.
  static Axis linear(const std::vector<double>& values);
  /// In powers of ten, for seconds. A value of 0 is a gap in its line.
  static Axis logarithmic(const std::vector<double>& values);

  [[nodiscard]] const std::vector<double>& ticks() const { return ticks_; }
  [[nodiscard]] std::string label(double value) const;
  [[nodiscard]] bool shows(double value) const { return !is_logarithmic_ || value > 0; }
  /// From 0 at the bottom to 1 at the top.
  [[nodiscard]] double height(double value) const;

 private:
  std::vector<double> ticks_;
  bool is_logarithmic_ = false;
};

struct PlotLine {
  std::string name;
  std::vector<double> values;  ///< At equal steps of time.
};

/// Line i has the class "line" and "c<i>". The page's style sheet gives the colours.
std::string svg_plot(const std::string& description, const std::vector<PlotLine>& lines,
                     const Axis& axis, double seconds);

}  // namespace bulkhead::cli
