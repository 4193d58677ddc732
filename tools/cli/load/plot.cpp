#include "load/plot.hpp"

#include "text/format.hpp"
#include "text/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace bulkhead::cli {
namespace {

// The area inside the axes, in a picture of 520 by 220.
constexpr double plot_left = 58;
constexpr double plot_width = 442;
constexpr double plot_bottom = 194;
constexpr double plot_height = 184;

double x_at(double fraction) { return plot_left + plot_width * fraction; }
double y_at(double fraction) { return plot_bottom - plot_height * fraction; }

/// 1, 2 or 5 times a power of ten, of which at most five cover `range`.
double round_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= range) {
      return factor * power;
    }
  }
  return 10 * power;
}

std::string path_of(const std::vector<double>& values, const Axis& axis) {
  std::string path;
  bool pen_down = false;
  for (std::size_t step = 0; step < values.size(); ++step) {
    const bool continues = std::exchange(pen_down, axis.shows(values[step]));
    if (pen_down) {
      const double middle = (static_cast<double>(step) + 0.5) / static_cast<double>(values.size());
      // "h0" draws a dot where a point has no neighbours.
      path += fmt::format("{}{:.1f} {:.1f}{}", continues ? "L" : "M", x_at(middle),
                          y_at(axis.height(values[step])), continues ? "" : "h0");
    }
  }
  return path;
}

}  // namespace

Axis Axis::linear(const std::vector<double>& values) {
  const double top = values.empty() ? 1 : std::max(1.0, std::ranges::max(values));
  const double step = std::max(1.0, round_step(top));
  Axis axis;
  for (int tick = 0; (tick - 1) * step < top; ++tick) {
    axis.ticks_.push_back(tick * step);
  }
  return axis;
}

Axis Axis::logarithmic(const std::vector<double>& values) {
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

std::string Axis::label(double value) const {
  return is_logarithmic_ ? time_text(value) : number_text(value);
}

double Axis::height(double value) const {
  return is_logarithmic_
             ? std::log(value / ticks_.front()) / std::log(ticks_.back() / ticks_.front())
             : value / ticks_.back();
}

std::string svg_plot(const std::string& description, const std::vector<PlotLine>& lines,
                     const Axis& axis, double seconds) {
  std::string svg = fmt::format("<svg viewBox='0 0 520 220' role='img' aria-label='{}'>\n",
                                html_escaped(description));
  for (const double tick : axis.ticks()) {
    const double y = y_at(axis.height(tick));
    svg += fmt::format(
        "<path class='grid' d='M{} {:.1f}h{}'/><text x='{}' y='{:.1f}' "
        "text-anchor='end'>{}</text>\n",
        plot_left, y, plot_width, plot_left - 8, y + 4, axis.label(tick));
  }
  const double step = round_step(seconds);
  for (int tick = 0; tick * step <= seconds * 1.001; ++tick) {
    svg += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{}</text>\n",
                       x_at(tick * step / seconds), plot_bottom + 20, time_text(tick * step));
  }
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const PlotLine& line = lines[index];
    svg += fmt::format("<path class='line c{}' d='{}'><title>{}: up to {}</title></path>\n", index,
                       path_of(line.values, axis), html_escaped(line.name),
                       html_escaped(axis.label(std::ranges::max(line.values))));
  }
  return svg + "</svg>\n";
}

}  // namespace bulkhead::cli
