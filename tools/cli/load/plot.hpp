#pragma once

#include "svg/axis.hpp"

#include <string>
#include <vector>

namespace bulkhead::cli {

using svg::Axis;

struct PlotLine {
  std::string name;
  std::vector<double> values;  ///< At equal steps of time.
};

/// Line i has the class "line" and "c<i>". The page's style sheet gives the colours.
std::string svg_plot(const std::string& description, const std::vector<PlotLine>& lines,
                     const Axis& axis, double seconds);

}  // namespace bulkhead::cli
