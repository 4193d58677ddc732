#include "report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace perf {
namespace {

/// Such as "12.0 / 13.1": our figure, and the mutex pool's if it ran.
std::string ours_and_mutex(const Figures& figures) {
  const auto ours = figures.find(our_name);
  const auto mutex = figures.find(mutex_name);
  return (ours == figures.end() ? "" : rounded(ours->second)) +
         (mutex == figures.end() ? "" : " / " + rounded(mutex->second));
}

/// Such as "48 %, plain-bound; 2 %, codel".
std::string all_others(const Figures& figures, std::string_view unit) {
  std::string text;
  for (const auto& [contender, figure] : figures) {
    if (contender != our_name) {
      text += fmt::format("{}{}, {}", text.empty() ? "" : "; ", amount(figure, unit), contender);
    }
  }
  return text;
}

/// The headings for `row`, and then its cells.
std::array<Cells, 2> cells_of(const Row& row) {
  Cells headings{row.group};
  Cells cells{row.name};
  const Figures& figures = row.main_figures();
  const std::string_view unit = row.main_metric().unit;
  const bool has_many = row.medians.size() > 1;
  if (has_many) {
    for (const Metric& metric : metrics) {
      if (row.medians.contains(metric.counter)) {
        headings.push_back(fmt::format("{}, {}", metric.title, metric.unit));
        cells.push_back(ours_and_mutex(row.medians.at(metric.counter)));
      }
    }
  } else {
    headings.push_back(our_name);
    cells.push_back(figures.contains(our_name) ? amount(figures.at(our_name), unit) : "");
  }
  const auto best = compare(figures);
  if (row.group == "fair" || row.group == "overload") {  // Each contender is another policy.
    headings.emplace_back("Others");
    cells.push_back(all_others(figures, unit));
  } else {
    headings.emplace_back(has_many ? "Best peer's p99" : "Best other");
    cells.push_back(best ? amount(best->theirs, unit) + ", " + best->peer : "");
  }
  headings.emplace_back("Ratio");
  cells.push_back(best ? rounded(best->ratio()) + "×" : "");
  return {headings, cells};
}

}  // namespace

std::vector<Section> group_tables(const Results& results) {
  std::vector<Section> sections;
  for (const Row& first : results.rows) {
    if (std::ranges::count(sections, first.group, &Section::name) == 0) {
      std::vector<Cells> lines{cells_of(first)[0]};
      for (const Row& row : results.group(first.group)) {
        lines.push_back(cells_of(row)[1]);
      }
      sections.push_back({first.group, markdown_table(lines)});
    }
  }
  return sections;
}

std::string with_sections(std::string page, const std::vector<Section>& sections) {
  for (const Section& section : sections) {
    const std::string marker = "<!-- " + section.name + " -->\n";
    const std::size_t start = page.find(marker);
    const std::size_t end = page.find("<!-- end -->", start);
    if (end == std::string::npos) {
      throw std::invalid_argument(
          fmt::format("the page needs the lines <!-- {} --> and <!-- end -->", section.name));
    }
    page.replace(start, end - start, marker + section.markdown + '\n');
  }
  return page;
}

std::string markdown_table(const std::vector<Cells>& lines) {
  std::vector<std::ptrdiff_t> widths(lines.front().size());
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };  // In UTF-8.
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), std::ranges::count_if(cells[i], starts_character));
    }
  }
  std::string table;
  for (const Cells& cells : lines) {
    table += fmt::format("| {:<{}} |", cells[0], widths[0]);
    std::string rule = '|' + std::string(widths[0] + 2, '-') + '|';
    for (std::size_t i = 1; i < cells.size(); ++i) {
      table += fmt::format(" {:>{}} |", cells[i], widths[i]);
      rule += std::string(widths[i] + 1, '-') + ":|";
    }
    table += &cells == &lines.front() ? '\n' + rule + '\n' : "\n";
  }
  return table;
}

std::string rounded(double value) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, static_cast<int>(size < 100) + static_cast<int>(size < 10));
}

std::string amount(double value, std::string_view unit) {
  return unit == "ns" && value >= 10'000 ? rounded(value / 1000) + " µs"
                                         : fmt::format("{} {}", rounded(value), unit);
}

}  // namespace perf
