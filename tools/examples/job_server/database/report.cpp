#include "report.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "svg/axis.hpp"
#include "svg/picture.hpp"

namespace database_load {
namespace {

namespace svg = bulkhead::svg;

struct Figures {
  double goodput = 0;
  std::optional<double> p99_ms{};  ///< Of the 200 responses, in time or not.
  std::optional<double> limit{};   ///< The mean.
};

Figures figures_of(const Recording& recording, const Traffic& traffic, Period period) {
  std::vector<double> latencies;
  for (const Answer& answer : recording.answers) {
    if (answer.status == 200 && answer.time >= period.begin && answer.time < period.end) {
      latencies.push_back(answer.latency * 1000);
    }
  }
  std::ranges::sort(latencies);
  const auto in_time = std::ranges::upper_bound(latencies, traffic.patience_ms) - latencies.begin();
  Figures figures{.goodput = static_cast<double>(in_time) / (period.end - period.begin)};
  if (!latencies.empty()) {
    figures.p99_ms = latencies[latencies.size() * 99 / 100];
  }
  int samples = 0;
  double sum = 0;
  for (int second = period.begin; second < period.end; ++second) {
    if (const std::optional<double> limit = recording.limits.at(second)) {
      sum += *limit;
      figures.limit = sum / ++samples;
    }
  }
  return figures;
}

std::string cell(std::optional<double> value) {
  return value ? fmt::format("{:.0f}", *value) : "-";
}

struct Panel {
  const char* title;
  std::optional<double> (*value)(const Figures&);
  svg::Axis (*axis)(const std::vector<double>&);
};

constexpr std::array<Panel, 3> panels{
    {{"Goodput: answers in time, each second",
      [](const Figures& figures) { return std::optional(figures.goodput); }, svg::Axis::linear},
     {"Latency of successful requests: p99, in ms",
      [](const Figures& figures) { return figures.p99_ms; }, svg::Axis::logarithmic},
     {"The lane's limit", [](const Figures& figures) { return figures.limit; },
      svg::Axis::linear}}};

constexpr double left = 60;
constexpr double width = 680;
constexpr double height = 160;
constexpr double panel_pitch = 220;
constexpr const char* style =
    "text{font:13px sans-serif;fill:#333}.page{fill:#fff}.slow{fill:#f0f0f0}.grid{stroke:#ddd}"
    ".line{fill:none;stroke-width:2;stroke-linecap:round}.c0{stroke:#555}.c1{stroke:#e69f00}"
    ".c2{stroke:#009e73}.c3{stroke:#cc79a7}.c4{stroke:#0072b2}";

void draw(svg::Picture& picture, const Panel& panel, double top,
          const std::vector<Recording>& recordings, const Traffic& traffic, Period slow) {
  std::vector<svg::Curve> curves;
  std::vector<double> values;
  const auto x_at = [&](double second) { return left + width * second / traffic.seconds; };
  for (const Recording& recording : recordings) {
    svg::Curve& curve = curves.emplace_back(traffic.seconds);
    for (int second = 0; second < traffic.seconds; ++second) {
      if (const auto value = panel.value(figures_of(recording, traffic, {second, second + 1}))) {
        curve[second] = svg::Point{x_at(second + 0.5), *value};
        values.push_back(*value);
      }
    }
  }
  const svg::Axis axis = panel.axis(values);
  const auto y_at = [&](double value) { return top + height * (1 - axis.position(value)); };

  picture.text("", {left, top - 10}, panel.title);
  picture.rectangle("slow", {x_at(slow.begin), top}, {x_at(slow.end) - x_at(slow.begin), height});
  for (const double tick : axis.ticks()) {
    picture.line("grid", {left, y_at(tick)}, {left + width, y_at(tick)});
    picture.text("", {left - 8, y_at(tick) + 4}, fmt::format("{:g}", tick), svg::Anchor::end);
  }
  for (const int second : {0, slow.begin, slow.end, traffic.seconds}) {
    picture.text("", {x_at(second), top + height + 18}, fmt::format("{} s", second),
                 svg::Anchor::middle);
  }
  for (std::size_t index = 0; index < curves.size(); ++index) {
    for (std::optional<svg::Point>& point : curves[index]) {
      if (point) {
        point->y = y_at(point->y);
      }
    }
    picture.curve(fmt::format("line c{}", index), curves[index], recordings[index].name);
  }
}

}  // namespace

std::string table(const std::vector<Recording>& recordings, const Traffic& traffic, Period slow) {
  constexpr auto row = "{:<16}{:>8}{:>8}{:>8}{:>9}{:>7}{:>8}{:>9}{:>8}\n";
  std::string text = fmt::format("{:<16}{:>24}{:>16}{:>25}\n", "", "goodput a second", "while slow",
                                 "responses in all");
  text +=
      fmt::format(row, "", "before", "slow", "after", "p99 ms", "limit", "200", "shed", "other");
  for (const Recording& recording : recordings) {
    const auto count = [&](long status) {
      return std::ranges::count(recording.answers, status, &Answer::status);
    };
    const auto shed = count(429) + count(503) + count(504);
    const Figures during = figures_of(recording, traffic, slow);
    text += fmt::format(row, recording.name,
                        cell(figures_of(recording, traffic, {0, slow.begin}).goodput),
                        cell(during.goodput),
                        cell(figures_of(recording, traffic, {slow.end, traffic.seconds}).goodput),
                        cell(during.p99_ms), cell(during.limit), count(200), shed,
                        std::ssize(recording.answers) - count(200) - shed);
  }
  return text;
}

std::string plot(const std::vector<Recording>& recordings, const Traffic& traffic, Period slow) {
  const svg::Point size{left + width + 30, 45 + panel_pitch * panels.size()};
  svg::Picture picture(size.x, size.y, "A job server whose database is slow in the shaded period");
  picture.rectangle("page", {0, 0}, size);
  for (std::size_t index = 0; index < recordings.size(); ++index) {
    const double x = left + 140 * static_cast<double>(index);
    picture.line(fmt::format("line c{}", index), {x, 16}, {x + 18, 16});
    picture.text("", {x + 24, 20}, recordings[index].name);
  }
  double top = 65;
  for (const Panel& panel : panels) {
    draw(picture, panel, top, recordings, traffic, slow);
    top += panel_pitch;
  }
  return picture.document(style);
}

}  // namespace database_load
