#include "text/table.hpp"

#include "svg/picture.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace bulkhead::cli {
namespace {

/// In terminal cells. fmt knows which characters are wide, and shows it by how much it pads.
std::size_t display_width(const std::string& text) {
  const std::size_t padded = 2 * text.size() + 1;
  return padded + text.size() - fmt::formatted_size("{:<{}}", text, padded);
}

void append_cell(std::string& line, const Column& column, const std::string& cell,
                 std::size_t width) {
  line += column.is_text ? fmt::format("{:<{}}", cell, width) : fmt::format("{:>{}}", cell, width);
}

}  // namespace

std::vector<std::string> text_lines(const Table& table, std::size_t width) {
  std::string titles;
  std::vector<std::string> lines(1 + table.rows.size());
  std::size_t used = 0;
  for (std::size_t index = 0; index < table.columns.size(); ++index) {
    const Column& column = table.columns[index];
    std::size_t widest = display_width(column.heading);
    for (const auto& row : table.rows) {
      widest = std::max(widest, display_width(row[index]));
    }
    const std::string gap = index == 0 ? "" : column.group.empty() ? "  " : " | ";
    if (index > 0 && used + gap.size() + widest > width) {
      break;
    }
    if (!column.group.empty()) {
      titles = fmt::format("{:<{}}{}{}", titles, used, gap, column.group);
    }
    used += gap.size() + widest;
    for (std::size_t line = 0; line < lines.size(); ++line) {
      append_cell(lines[line] += gap, column,
                  line == 0 ? column.heading : table.rows[line - 1][index], widest);
    }
  }
  for (std::string& line : lines) {
    line.erase(line.find_last_not_of(' ') + 1);
  }
  if (!titles.empty()) {
    lines.insert(lines.begin(), titles);
  }
  return lines;
}

std::string table_text(const Table& table) {
  std::string text;
  for (const std::string& line : text_lines(table)) {
    text += line + "\n";
  }
  return text;
}

std::string html_table(const Table& table) {
  const auto cell = [](std::string_view tag, const Column& column, const std::string& text) {
    return fmt::format("<{0} class='{1}{2}'>{3}</{0}>", tag, column.is_text ? "text" : "figure",
                       column.group.empty() ? "" : " first", svg::escaped(text));
  };
  std::string titles;
  std::string headings;
  for (auto column = table.columns.begin(); column != table.columns.end(); ++column) {
    headings += cell("th", *column, column->heading);
    if (column == table.columns.begin() || !column->group.empty()) {
      const auto next = std::find_if(column + 1, table.columns.end(),
                                     [](const Column& each) { return !each.group.empty(); });
      titles += fmt::format("<th colspan='{}' class='{}'>{}</th>", next - column,
                            column->group.empty() ? "text" : "first", svg::escaped(column->group));
    }
  }
  std::string html =
      fmt::format("<table>\n<thead><tr>{}</tr>\n<tr>{}</tr></thead>\n", titles, headings);
  for (const auto& row : table.rows) {
    html += "<tr>";
    for (std::size_t index = 0; index < row.size(); ++index) {
      html += cell("td", table.columns[index], row[index]);
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace bulkhead::cli
