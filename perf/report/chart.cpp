// A bar for each headline row's ratio to its best peer: to the right for a win, left for a loss.
#include "report/report.hpp"
#include "svg/axis.hpp"
#include "svg/picture.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace perf {
namespace {

namespace svg = bulkhead::svg;

constexpr double chart_width = 880;
constexpr double margin = 20;
constexpr double header_height = 84;
constexpr double line_height = 19;
constexpr double bars_left = 280;
constexpr double bars_width = 280;

// The chart brings its own background, because an image cannot know the colour of its page.
constexpr const char* style = R"(
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .strong { font-weight: 600 }
.card { fill: #ffffff; stroke: #d1d9e0 } .grid { stroke: #d1d9e0 } .note { fill: #59636e }
.win { fill: #0969da } .loss { fill: #d1570a }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .card { fill: #0d1117; stroke: #3d444d } .grid { stroke: #3d444d }
  .note { fill: #9198a1 } .win { fill: #4493f8 } .loss { fill: #f0883e }
}
)";

struct Panel {
  const char* group;
  const char* title;
};

constexpr std::array<Panel, 7> panels{{{"server", "Server loads: p99 wait"},
                                       {"calls", "Other calls: p99 wait"},
                                       {"held-out", "Held-out loads: p99 wait"},
                                       {"quiet", "A quiet lane beside others: p99"},
                                       {"post", "Bursts of tiny tasks: time for each"},
                                       {"run", "run(...).get(): round trip"},
                                       {"async", "Asynchronous round trips"}}};

/// A panel's title, or a row with its bar.
struct ChartLine {
  std::string label;
  std::optional<Comparison> best{};
  std::string_view unit{};
};

std::vector<ChartLine> chart_lines(const Results& results) {
  std::vector<ChartLine> lines;
  for (const Panel& panel : panels) {
    lines.push_back({panel.title});
    for (const Row& row : results.group(panel.group)) {
      if (const auto best = compare(row.main_figures())) {
        lines.push_back({row.name, best, row.main_metric().unit});
      }
    }
    if (!lines.back().best) {
      lines.pop_back();
    }
  }
  return lines;
}

}  // namespace

std::string chart(const Results& results) {
  const std::vector<ChartLine> lines = chart_lines(results);
  if (lines.empty()) {
    throw std::invalid_argument("a chart needs a headline row with bulkhead and a peer");
  }
  std::vector<double> ratios(lines.size());
  std::ranges::transform(lines, ratios.begin(),
                         [](const ChartLine& line) { return line.best ? line.best->ratio() : 1; });
  const auto axis = svg::Axis::logarithmic(ratios);
  const auto x_at = [&](double ratio) { return bars_left + bars_width * axis.position(ratio); };

  const double height = header_height + line_height * static_cast<double>(lines.size());
  const std::string title = "bulkhead against the best peer in each row";
  svg::Picture picture(chart_width, height, title);
  picture.rectangle("card", {0.5, 0.5}, {chart_width - 1, height - 1});
  picture.text("strong", {margin, 26}, title);
  picture.text("note", {margin, 44},
               "Above 1× is a win. A server load is lanes × workers, tasks a second, task length, "
               "and what the I/O thread does between arrivals.");
  for (const double tick : axis.ticks()) {
    picture.line("grid", {x_at(tick), header_height - 12}, {x_at(tick), height - 10});
    picture.text("note", {x_at(tick), header_height - 18}, fmt::format("{:g}×", tick),
                 svg::Anchor::middle);
  }
  double y = header_height;
  for (const auto& [label, best, unit] : lines) {
    picture.text(best ? "" : "strong", {best ? margin + 10 : margin, y}, label);
    if (best) {
      const double end = x_at(best->ratio());
      picture.rectangle(best->ratio() >= 1 ? "win" : "loss", {std::min(end, x_at(1)), y - 11},
                        {std::max(1.0, std::abs(end - x_at(1))), 13});
      picture.text("strong", {bars_left + bars_width + 52, y}, rounded(best->ratio()) + "×",
                   svg::Anchor::end);
      picture.text("note", {bars_left + bars_width + 62, y},
                   fmt::format("{}; {} {}", amount(best->ours, unit), best->peer,
                               amount(best->theirs, unit)));
    }
    y += line_height;
  }
  return picture.document(style);
}

}  // namespace perf
