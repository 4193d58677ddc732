#include "load/report.hpp"

#include "load/plot.hpp"
#include "load/tables.hpp"
#include "text/format.hpp"

#include <fmt/core.h>

#include <array>

namespace bulkhead::cli {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1300px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { font-size: 1.3em; margin: 1.5em 0 0.2em; }
h3 { font-size: 1.05em; margin: 1.2em 0 0.2em; }
p { margin: 0.2em 0; }
small { font-weight: normal; opacity: 0.75; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 0 1em; }
figure { margin: 0; max-width: 720px; }
figcaption { text-align: center; }
svg text { font-size: 12px; fill: currentColor; opacity: 0.75; }
.grid { stroke: var(--faint); }
.line { fill: none; stroke: var(--c); stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.line:hover { stroke-width: 4; }
.legend { position: sticky; top: 0; background: Canvas; padding: 0.5em 0; margin-top: 1em; }
.legend span { display: inline-block; margin-right: 1.2em; padding-left: 0.4em; border-left: 1em solid var(--c); }
.c0 { --c: #0072b2; } .c1 { --c: #d55e00; } .c2 { --c: #009e73; } .c3 { --c: #cc79a7; }
.c4 { --c: #e69f00; } .c5 { --c: #56b4e9; } .c6 { --c: #8a63d2; } .c7 { --c: #888; }
.scroll, pre { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 0.2em 0.6em; border-bottom: 1px solid var(--faint); }
.text { text-align: left; } .figure { text-align: right; } .first { border-left: 1px solid var(--faint); }
</style>
)";

struct Measure {
  const char* title;
  const char* note;
  std::vector<double> Timeline::*values;
  Axis (*axis_for)(const std::vector<double>&);
};

constexpr std::array measures{
    Measure{"Latency", "p99 of the tasks that completed, by arrival", &Timeline::p99_seconds,
            Axis::logarithmic},
    Measure{"Queue depth", "the most tasks waiting to start", &Timeline::queue_depth, Axis::linear},
    Measure{"Refusals", "tasks a second", &Timeline::refusals_per_second, Axis::linear},
    Measure{"Goodput", "tasks a second that completed in time", &Timeline::goodput_per_second,
            Axis::linear},
    Measure{"Limit", "the slots that the lane gives out", &Timeline::limit, Axis::linear},
};

using TimelinesOf = std::vector<Timeline> Run::*;

std::string legend(const std::vector<Timeline>& timelines, std::size_t total) {
  std::string html = "<div class='legend'>";
  for (std::size_t index = 0; index < timelines.size(); ++index) {
    html += fmt::format("<span class='c{}'>{}</span>", index,
                        svg::escaped(short_name(timelines[index].lane)));
  }
  if (timelines.size() < total) {
    html += fmt::format("<small>the worst {} of {}</small>", timelines.size(), total);
  }
  return html + "</div>\n";
}

/// One plot for each run that has the measure, all on one scale.
std::string plots(const LoadResult& result, TimelinesOf timelines_of, const Measure& measure) {
  std::vector<double> every_value;
  for (const Run& run : result.runs) {
    for (const Timeline& timeline : run.*timelines_of) {
      const std::vector<double>& values = timeline.*measure.values;
      every_value.insert(every_value.end(), values.begin(), values.end());
    }
  }
  if (every_value.empty()) {
    return "";
  }
  const Axis axis = measure.axis_for(every_value);

  std::string html = fmt::format("<h3>{} <small>{}</small></h3>\n<div class='plots'>\n",
                                 measure.title, measure.note);
  for (const Run& run : result.runs) {
    std::vector<PlotLine> lines;
    for (const Timeline& timeline : run.*timelines_of) {
      if (!(timeline.*measure.values).empty()) {
        lines.push_back({short_name(timeline.lane), timeline.*measure.values});
      }
    }
    if (lines.empty()) {
      continue;
    }
    const std::string description = fmt::format("{} over time: {}", measure.title, run.name);
    html +=
        fmt::format("<figure><figcaption>{}</figcaption>\n{}</figure>\n", svg::escaped(run.name),
                    svg_plot(description, lines, axis, result.observation.seconds));
  }
  return html + "</div>\n";
}

std::string plot_section(const LoadResult& result, TimelinesOf timelines_of, std::size_t total) {
  std::string html = "<section>\n" + legend(result.runs.front().*timelines_of, total);
  for (const Measure& measure : measures) {
    html += plots(result, timelines_of, measure);
  }
  return html + "</section>\n";
}

std::string scrolling(const Table& table) {
  return fmt::format("<div class='scroll'>{}</div>\n", html_table(table));
}

}  // namespace

std::string html_report(const LoadResult& result) {
  constexpr std::size_t most_rows = 200;
  std::string html = fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n", page_head,
                                 svg::escaped(printable(result.title)));
  for (const std::string& sentence : summary_sentences(result)) {
    html += fmt::format("<p>{}</p>\n", svg::escaped(sentence));
  }
  const Run& own = result.runs.front();
  html += "<h2>Tenants</h2>\n" + scrolling(tenant_table(result, most_rows));
  if (const Table refusals = refusal_table(result, most_rows); !refusals.rows.empty()) {
    html +=
        "<h3>Refusals by reason <small>for tenants with any other than queue_full</small></h3>\n" +
        scrolling(refusals);
  }
  html += plot_section(result, &Run::tenant_timelines, own.tenants.size());
  html +=
      "<h2>Lanes <small>on a shared pool, the tasks that the lane would have had</small></h2>\n";
  html += scrolling(lane_table(result, most_rows));
  html += plot_section(result, &Run::timelines, own.lanes.size());
  return html + fmt::format("<h2>Configuration</h2>\n<pre>{}</pre>\n</html>\n",
                            svg::escaped(result.configuration));
}

}  // namespace bulkhead::cli
