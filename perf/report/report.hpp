#pragma once

#include "report/results.hpp"

#include <string>
#include <vector>

namespace perf {

/// A named piece of Markdown: the table of one group of rows, "means" or "summary".
struct Section {
  std::string name;
  std::string markdown;
};

/// A table for each group.
std::vector<Section> group_tables(const Results& results);
/// The means over the server loads, and the headline figures.
std::vector<Section> summary_tables(const Results& results);
/// SVG, of the headline rows that have a peer.
std::string chart(const Results& results);

/// `page` with each section put between its lines `<!-- NAME -->` and `<!-- end -->`.
std::string with_sections(std::string page, const std::vector<Section>& sections);

using Cells = std::vector<std::string>;
/// The first line has the headings. Columns are padded, so that it also reads well as text.
std::string markdown_table(const std::vector<Cells>& lines);
/// To three significant digits, or to a whole number if that has more.
std::string rounded(double value);
std::string amount(double value, std::string_view unit);

}  // namespace perf
