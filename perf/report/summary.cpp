#include "report/report.hpp"

#include <fmt/format.h>

#include <set>

namespace perf {
namespace {

constexpr std::array server_groups{"server", "calls", "held-out"};

/// Our geometric mean of each metric over each group of server loads, and its ratio to each peer's.
std::vector<Cells> server_means(const Results& results) {
  std::vector<std::pair<Cells, Figures>> means;
  std::set<std::string> peers;
  for (const char* group : server_groups) {
    const std::vector<Row> rows = results.group(group);
    for (const Metric& metric : metrics) {
      if (rows.empty() || !rows.front().medians.contains(metric.counter)) {
        continue;
      }
      Figures figures = geometric_means(rows, metric.counter);
      const Cells cells{fmt::format("{}: {}", group, metric.title),
                        figures.contains(our_name) ? amount(figures[our_name], metric.unit) : ""};
      for (const auto& [contender, mean] : figures) {
        peers.insert(contender);
      }
      means.emplace_back(cells, figures);
    }
  }
  peers.erase(our_name);
  std::vector<Cells> lines{{"Geometric mean", our_name}};
  lines.front().insert(lines.front().end(), peers.begin(), peers.end());
  for (const auto& [cells, figures] : means) {
    lines.push_back(cells);
    for (const std::string& peer : peers) {
      const auto comparison = compare(figures, peer);
      lines.back().push_back(comparison ? rounded(comparison->ratio()) + "×" : "");
    }
  }
  return lines;
}

/// The headline figures. Each is left out if its rows, or all their peers, did not run.
class Headlines {
 public:
  /// Our mean against that of the one peer whose mean is lowest.
  void add_mean(const std::string& title, const std::vector<Row>& rows, std::string_view counter) {
    if (const auto best = compare(geometric_means(rows, counter))) {
      add_line(title + ", mean", best->ratio(), best->peer, fmt::format("{} rows", rows.size()));
    }
  }

  /// Our mean time against that of each row's best peer.
  void add_mean_against_best(const std::string& title, std::vector<Row> rows) {
    for (Row& row : rows) {
      Figures& times = row.medians.at("time_ns");
      const auto best = compare(times);
      times = best ? Figures{{our_name, best->ours}, {"the best in each row", best->theirs}}
                   : Figures();
    }
    add_mean(title, rows, "time_ns");
  }

  /// The row with our lowest ratio to `peer`, or by default to the row's best peer.
  void add_worst(const std::string& title, const std::vector<Row>& rows, std::string_view counter,
                 const std::string& peer = "") {
    std::optional<Comparison> worst;
    std::string where;
    for (const Row& row : rows) {
      const auto comparison = compare(row.medians.at(counter), peer);
      if (comparison && (!worst || comparison->ratio() < worst->ratio())) {
        worst = comparison;
        where = row.name;
      }
    }
    if (worst) {
      add_line(rows.size() > 1 ? title + ", worst row" : title, worst->ratio(), worst->peer, where);
    }
  }

  [[nodiscard]] const std::vector<Cells>& lines() const { return lines_; }

 private:
  void add_line(const std::string& title, double ratio, const std::string& peer,
                const std::string& where) {
    lines_.push_back({title,
                      ratio >= 1 ? rounded(ratio) + "× better" : rounded(1 / ratio) + "× worse",
                      peer, where});
  }

  std::vector<Cells> lines_{{"Figure", "bulkhead is", "Than", "In"}};
};

}  // namespace

std::vector<Section> summary_tables(const Results& results) {
  Headlines headlines;
  for (const std::string group : server_groups) {
    const std::vector<Row> rows = results.group(group);
    headlines.add_mean(group + ": p99 wait", rows, "p99_us");
    headlines.add_worst(group + ": p50 wait", rows, "p50_us", mutex_name);
    headlines.add_worst(group + ": p99 wait", rows, "p99_us", mutex_name);
    headlines.add_mean(group + ": CPU added to a task", rows, "cpu_us");
  }
  const auto rows_where = [&](const char* group, auto is_wanted) {
    std::vector<Row> rows = results.group(group);
    std::erase_if(rows, [&](const Row& row) { return !is_wanted(row.name); });
    return rows;
  };
  const auto floods = rows_where("quiet", [](auto& name) { return name.starts_with("cpu-"); });
  const auto wakers = rows_where("quiet", [](auto& name) { return name == "wakers"; });
  const auto get = rows_where("run", [](auto& name) { return name == "get"; });
  headlines.add_worst("quiet: p99 beside a CPU flood", floods, "p99_us");
  headlines.add_worst("quiet: p99 beside waking lanes", wakers, "p99_us");
  headlines.add_mean_against_best("post: tiny tasks", results.group("post"));
  headlines.add_mean_against_best("sweep: tiny tasks", results.group("sweep"));
  headlines.add_worst("sweep: tiny tasks", results.group("sweep"), "time_ns");
  headlines.add_worst("run: `run(...).get()`", get, "time_ns");

  std::vector<Section> sections;
  if (const auto means = server_means(results); means.size() > 1) {
    sections.push_back({"means", markdown_table(means)});
  }
  if (headlines.lines().size() > 1) {
    sections.push_back(
        {"summary", markdown_table(headlines.lines()) + '\n' + results.conditions + '\n'});
  }
  return sections;
}

}  // namespace perf
