#include "harness/report.hpp"

#include "harness/measure.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <sstream>

namespace perf {
namespace {

std::optional<Figure> figure_of(const Series& series, const Results& results) {
  const auto found = results.find(series.trial.name);
  if (found == results.end()) {
    return std::nullopt;
  }
  std::vector<double> values;
  for (const Readings& readings : found->second) {
    values.push_back(readings[series.reading]);
  }
  return Figure{series.label, quantile(values, 0.5), quantile(values, 0), quantile(values, 1)};
}

Verdict judge_row(const Row& row, const Results& results) {
  Verdict verdict{row.name, row.unit, row.headline, row.target, figure_of(row.ours, results)};
  verdict.failed = !verdict.ours;
  const auto& ranking = row.ranked_by.empty() ? row.references : row.ranked_by;
  double best_rank = 0;
  for (std::size_t i = 0; i < row.references.size(); ++i) {
    const auto figure = figure_of(row.references[i], results);
    const auto ranked = figure_of(ranking[i], results);
    if (!figure || !ranked) {
      verdict.failed = true;
      continue;
    }
    verdict.references.push_back(*figure);
    const double rank = row.higher_is_better ? -ranked->median : ranked->median;
    if (!verdict.best || rank < best_rank) {
      verdict.best = figure;
      best_rank = rank;
    }
  }
  if (verdict.ours && verdict.best && verdict.ours->median > 0 && verdict.best->median > 0) {
    const double ratio = verdict.best->median / verdict.ours->median;
    verdict.ratio = row.higher_is_better ? 1 / ratio : ratio;
  }
  return verdict;
}

std::string target_text(const Verdict& verdict) {
  const double value = verdict.target.value;
  std::ostringstream text;
  text << std::setprecision(3);
  switch (verdict.target.kind) {
    case Target::Kind::none:
      break;
    case Target::Kind::ratio:
      text << "≥ " << value << "×";
      break;
    case Target::Kind::cost:
      text << "≥ " << std::setprecision(2) << 1 / value << "× (cost ≤ " << std::setprecision(3)
           << value << "×)";
      break;
    case Target::Kind::margin:
      text << "≤ " << std::setprecision(6) << value << ' ' << verdict.unit << " more";
      break;
    case Target::Kind::ceiling:
      text << "≤ " << std::setprecision(6) << value << ' ' << verdict.unit;
      break;
  }
  return text.str();
}

/// Empty if there is no target, or if what it compares with was not run.
std::optional<bool> is_met(const Verdict& verdict) {
  const auto [kind, value] = verdict.target;
  if (kind == Target::Kind::ratio && verdict.ratio) {
    return *verdict.ratio >= value;
  }
  if (kind == Target::Kind::cost && verdict.ratio) {
    return *verdict.ratio * value >= 1;
  }
  if (kind == Target::Kind::ceiling && verdict.ours) {
    return verdict.ours->median <= value;
  }
  if (kind == Target::Kind::margin && verdict.ours && verdict.best) {
    return verdict.ours->median <= verdict.best->median + value;
  }
  return std::nullopt;
}

std::string met_text(const Verdict& verdict) {
  if (verdict.failed) {
    return "**failed to run**";
  }
  const auto met = is_met(verdict);
  if (!met) {
    return "";
  }
  return *met ? "yes" : "**no**";
}

std::string with_range(const Figure& figure) {
  return figure.label + ' ' + rounded(figure.median) + " (" + rounded(figure.lowest) + "–" +
         rounded(figure.highest) + ")";
}

void write_line(std::ostream& out, const Verdict& verdict, bool detail) {
  const auto amount = [&](const std::optional<Figure>& figure) {
    return figure ? rounded(figure->median) + ' ' + verdict.unit : "";
  };
  out << "| " << verdict.name << " | " << amount(verdict.ours) << " | "
      << (verdict.best ? verdict.best->label : "") << " | " << amount(verdict.best) << " | "
      << (verdict.ratio ? rounded(*verdict.ratio) + "×" : "") << " | " << target_text(verdict)
      << " | " << met_text(verdict) << " |";
  if (detail) {
    out << ' ' << (verdict.ours ? with_range(*verdict.ours) : "");
    for (const Figure& figure : verdict.references) {
      out << ", " << with_range(figure);
    }
    out << " |";
  }
  out << '\n';
}

}  // namespace

std::vector<Verdict> judge(const Suite& suite, const std::vector<Row>& rows,
                           const Results& results) {
  std::vector<Verdict> verdicts;
  std::map<std::string, std::vector<double>> logs;
  for (const Row& row : rows) {
    verdicts.push_back(judge_row(row, results));
    const auto ratio = verdicts.back().ratio;
    const auto mean = std::ranges::find(suite.means, row.mean, &Mean::name);
    if (!ratio || verdicts.back().failed || mean == suite.means.end()) {
      continue;
    }
    std::vector<double>& parts = logs[row.mean];
    parts.push_back(std::log(*ratio));
    if (std::ssize(parts) == std::ranges::count(suite.rows, row.mean, &Row::mean)) {
      double average = 0;
      for (const double part : parts) {
        average += part / static_cast<double>(parts.size());
      }
      verdicts.push_back({.name = "**" + mean->name + ": geometric mean**",
                          .target = mean->target,
                          .ratio = std::exp(average)});
    }
  }
  return verdicts;
}

std::string rounded(double value) {
  const double size = std::abs(value);
  std::ostringstream text;
  text << std::fixed
       << std::setprecision(static_cast<int>(size < 100) + static_cast<int>(size < 10)) << value;
  return text.str();
}

void write_table(std::ostream& out, const std::vector<Verdict>& verdicts, bool detail) {
  out << "| row | bulkhead | best peer, or baseline | its median | ratio | target | met |"
      << (detail ? " medians and ranges |" : "") << "\n|---|--:|---|--:|--:|---|---|"
      << (detail ? "---|" : "") << '\n';
  for (const Verdict& verdict : verdicts) {
    write_line(out, verdict, detail);
  }
}

}  // namespace perf
