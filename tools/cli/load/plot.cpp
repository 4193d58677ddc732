#include "load/plot.hpp"

#include "svg/picture.hpp"
#include "text/format.hpp"

#include <algorithm>
#include <cstddef>

namespace bulkhead::cli {
namespace {

// The area inside the axes, in a picture of 520 by 220.
constexpr double plot_left = 58;
constexpr double plot_width = 442;
constexpr double plot_bottom = 194;
constexpr double plot_height = 184;

double x_at(double fraction) { return plot_left + plot_width * fraction; }
double y_at(double fraction) { return plot_bottom - plot_height * fraction; }

svg::Curve points_of(const std::vector<double>& values, const Axis& axis) {
  svg::Curve points(values.size());
  for (std::size_t step = 0; step < values.size(); ++step) {
    if (axis.shows(values[step])) {
      const double middle = (static_cast<double>(step) + 0.5) / static_cast<double>(values.size());
      points[step] = svg::Point{x_at(middle), y_at(axis.position(values[step]))};
    }
  }
  return points;
}

/// A logarithmic axis shows seconds, and a linear one counts.
std::string label_on(const Axis& axis, double value) {
  return axis.is_logarithmic() ? time_text(value) : number_text(value);
}

}  // namespace

std::string svg_plot(const std::string& description, const std::vector<PlotLine>& lines,
                     const Axis& axis, double seconds) {
  svg::Picture picture(520, 220, description);
  for (const double tick : axis.ticks()) {
    const double y = y_at(axis.position(tick));
    picture.line("grid", {plot_left, y}, {plot_left + plot_width, y});
    picture.text("", {plot_left - 8, y + 4}, label_on(axis, tick), svg::Anchor::end);
  }
  const double step = svg::round_step(seconds);
  for (int tick = 0; tick * step <= seconds * 1.001; ++tick) {
    picture.text("", {x_at(tick * step / seconds), plot_bottom + 20}, time_text(tick * step),
                 svg::Anchor::middle);
  }
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const PlotLine& line = lines[index];
    picture.curve("line c" + std::to_string(index), points_of(line.values, axis),
                  line.name + ": up to " + label_on(axis, std::ranges::max(line.values)));
  }
  return picture.element();
}

}  // namespace bulkhead::cli
