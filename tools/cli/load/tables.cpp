#include "load/tables.hpp"

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace bulkhead::cli {
namespace {

using RowsOf = std::vector<Outcomes> Run::*;

struct Loss {
  const char* heading;
  std::uint64_t Outcomes::*count;
};

constexpr std::array losses{Loss{"refused", &Outcomes::refused},
                            Loss{"dropped", &Outcomes::dropped},
                            Loss{"timed out", &Outcomes::timed_out}};

std::string count_text(std::uint64_t count) { return number_text(static_cast<double>(count)); }

std::string loss_text(const Outcomes& row, const Loss& loss) {
  return percent_text(
      ratio(static_cast<double>(row.*loss.count), static_cast<double>(row.offered)));
}

/// Refusals always have a column, and the other losses only if there were any.
std::vector<Loss> losses_to_show(const LoadResult& result) {
  std::vector<Loss> shown;
  for (const Loss& loss : losses) {
    const auto has_any = [&](const Run& run) { return run.total.*loss.count != 0; };
    if (shown.empty() || std::ranges::any_of(result.runs, has_any)) {
      shown.push_back(loss);
    }
  }
  return shown;
}

Table outcome_table(const LoadResult& result, RowsOf rows_of, std::size_t limit) {
  const bool of_tenants = rows_of == &Run::tenants;
  const std::vector<Outcomes>& own = result.runs.front().*rows_of;
  const std::vector<Loss> shown = losses_to_show(result);
  std::string title = of_tenants ? "tenant" : "lane";
  if (own.size() > limit) {
    title = fmt::format("worst {} of {} {}s", limit, count_text(own.size()), title);
  }

  Table table{{{title, true}}};
  if (of_tenants) {
    table.columns.push_back({"lane", true});
  }
  for (const Run& run : result.runs) {
    table.columns.push_back({"done/s", false, run.name});
    for (const Loss& loss : shown) {
      table.columns.push_back({loss.heading});
    }
    table.columns.insert(table.columns.end(), {{"p50"}, {"p99"}});
  }

  for (const std::size_t index : worst_rows(own, limit)) {
    std::vector<std::string>& cells = table.rows.emplace_back(1, short_name(own[index].name));
    if (of_tenants) {
      cells.push_back(short_name(result.tenant_lanes[index]));
    }
    for (const Run& run : result.runs) {
      const Outcomes& row = (run.*rows_of)[index];
      cells.push_back(number_text(row.per_second));
      for (const Loss& loss : shown) {
        cells.push_back(loss_text(row, loss));
      }
      for (const double latency : {row.p50_seconds, row.p99_seconds}) {
        cells.push_back(row.completed == 0 ? "-" : time_text(latency));
      }
    }
  }
  return table;
}

}  // namespace

Table lane_table(const LoadResult& result, std::size_t limit) {
  return outcome_table(result, &Run::lanes, limit);
}

Table tenant_table(const LoadResult& result, std::size_t limit) {
  return outcome_table(result, &Run::tenants, limit);
}

std::vector<std::string> summary_sentences(const LoadResult& result) {
  const Run& own = result.runs.front();
  std::vector<std::string> sentences{
      fmt::format("{} tasks in {}, on {} and {}. Latency counts from the intended arrival.",
                  count_text(own.total.offered), time_text(result.observation.seconds),
                  counted(own.threads, "thread"), counted(result.observation.cpus, "CPU"))};
  for (const Run& run : result.runs) {
    std::string& sentence = sentences.emplace_back(run.name + ": ");
    for (const Loss& loss : losses_to_show(result)) {
      sentence += fmt::format("{} {}, ", count_text(run.total.*loss.count), loss.heading);
    }
    sentence += fmt::format("{:.1f} threads idle on average, generator's p99 lag {}.",
                            std::max(0.0, run.threads - run.busy_threads),
                            time_text(run.generator_lag_p99_seconds));
  }
  return sentences;
}

std::string result_text(const LoadResult& result) {
  constexpr std::size_t most_rows = 20;
  std::string text = fmt::format("{}\n\n{}\n{}\n", printable(result.title),
                                 table_text(lane_table(result, most_rows)),
                                 table_text(tenant_table(result, most_rows)));
  for (const std::string& sentence : summary_sentences(result)) {
    text += sentence + "\n";
  }
  return text;
}

}  // namespace bulkhead::cli
