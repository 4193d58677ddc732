#include "report/results.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>

namespace perf {
namespace {

/// Google Benchmark writes the variation of a counter that is always 0 as NaN, which is not JSON.
std::string without_nans(std::string json) {
  for (const std::string_view nan : {": NaN", ": -NaN"}) {
    for (std::size_t at = 0; (at = json.find(nan, at)) != std::string::npos;) {
      json.replace(at, nan.size(), ": null");
    }
  }
  return json;
}

void add_run(std::vector<Row>& rows, const nlohmann::json& run) {
  std::istringstream path(run.at("run_name").get<std::string>());
  Row named;
  std::string contender;
  std::getline(std::getline(std::getline(path, named.group, '/'), named.name, '/'), contender, '/');
  if (rows.empty() || rows.back().group != named.group || rows.back().name != named.name) {
    rows.push_back(named);
  }
  bool has_counter = false;
  for (const Metric& metric : metrics) {
    if (const auto value = run.find(metric.counter); value != run.end()) {
      rows.back().medians[metric.counter][contender] = value->get<double>();
      has_counter = true;
    }
  }
  if (!has_counter) {
    const std::map<std::string, double> ns_in{{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};
    rows.back().medians["time_ns"][contender] =
        run.at("real_time").get<double>() * ns_in.at(run.at("time_unit").get<std::string>());
  }
}

}  // namespace

std::optional<Comparison> compare(const Figures& figures, const std::string& peer) {
  const auto ours = figures.find(our_name);
  std::optional<Comparison> best;
  for (const auto& [name, figure] : figures) {
    if (ours != figures.end() && ours->second > 0 && figure > 0 && name != our_name &&
        (peer.empty() || name == peer) && (!best || figure < best->theirs)) {
      best = Comparison{name, ours->second, figure};
    }
  }
  return best;
}

const Metric& Row::main_metric() const {
  const std::string_view counter = medians.contains("p99_us") ? "p99_us" : medians.begin()->first;
  return *std::ranges::find(metrics, counter, &Metric::counter);
}

std::vector<Row> Results::group(std::string_view name) const {
  std::vector<Row> members;
  std::ranges::copy_if(rows, std::back_inserter(members),
                       [name](const Row& row) { return row.group == name; });
  return members;
}

Results parse_results(const std::string& json) {
  const auto file = nlohmann::json::parse(without_nans(json));
  std::map<int, const nlohmann::json*> medians;  // Interleaving shuffles the file's order.
  int repetitions = 0;
  for (const nlohmann::json& run : file.at("benchmarks")) {
    if (run.at("repetitions") == 1 || run.value("aggregate_name", "") == "median") {
      medians[run.at("family_index").get<int>()] = &run;
      repetitions = std::max(repetitions, run.at("repetitions").get<int>());
    }
  }
  Results results;
  for (const auto& [index, run] : medians) {
    add_run(results.rows, *run);
  }
  const nlohmann::json& context = file.at("context");
  results.conditions =
      fmt::format("Repetitions: {}. Window: {} ms. CPUs: {}.", repetitions,
                  context.at("window_ms").get<std::string>(), context.at("num_cpus").get<int>());
  return results;
}

Figures geometric_means(const std::vector<Row>& rows, std::string_view counter) {
  std::map<std::string, std::vector<double>> series;
  for (const Row& row : rows) {
    for (const auto& [contender, figure] : row.medians.at(counter)) {
      series[contender].push_back(figure);
    }
  }
  Figures means;
  for (const auto& [contender, figures] : series) {
    if (figures.size() == rows.size()) {
      double& mean = means[contender] = 1;
      for (const double figure : figures) {
        mean *= std::pow(figure, 1 / static_cast<double>(figures.size()));
      }
    }
  }
  return means;
}

}  // namespace perf
