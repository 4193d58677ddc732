#pragma once

#include "harness/runner.hpp"
#include "harness/suite.hpp"

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace perf {

/// A series, summed up.
struct Figure {
  std::string label;
  double median;
  double lowest;
  double highest;
};

/// One line of the table: a row or a geometric mean.
struct Verdict {
  std::string name{};
  std::string unit{};
  std::string headline{};
  Target target{};
  std::optional<Figure> ours{};
  std::optional<Figure> best{};
  std::vector<Figure> references{};
  std::optional<double> ratio{};  ///< Above 1 when we are the better.
  bool failed = false;            ///< One of its trials did.
};

/// A verdict for each of `rows`, and for each of the suite's means whose rows are all among them.
std::vector<Verdict> judge(const Suite& suite, const std::vector<Row>& rows,
                           const Results& results);

/// To three significant digits, or to a whole number if that has more.
std::string rounded(double value);

/// Markdown. `detail` adds every contender's median and range.
void write_table(std::ostream& out, const std::vector<Verdict>& verdicts, bool detail);
/// SVG, of the headline rows.
void write_chart(std::ostream& out, const std::vector<Verdict>& verdicts);

}  // namespace perf
