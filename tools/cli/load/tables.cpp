#include "load/tables.hpp"

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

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

std::string part_text(std::uint64_t count, const Outcomes& row) {
  return percent_text(ratio(static_cast<double>(count), static_cast<double>(row.offered)));
}

std::uint64_t refused_as(std::string_view reason, const Outcomes& row) {
  const auto found = std::ranges::find(row.refused_by, reason, &Refusals::reason);
  return found == row.refused_by.end() ? 0 : found->count;
}

/// " (2 queue_full, 3 key_full)", or nothing if none was refused.
std::string reasons_text(const Outcomes& row) {
  std::string text;
  for (const auto& [reason, count] : row.refused_by) {
    text += text.empty() ? " (" : ", ";
    text += (row.refused_by.size() > 1 ? count_text(count) + " " : "") + printable(reason);
  }
  return text.empty() ? text : text + ")";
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

void add_figures(std::vector<std::string>& cells, const Outcomes& row,
                 const std::vector<Loss>& shown, bool has_goals) {
  cells.push_back(number_text(row.per_second));
  if (has_goals) {
    cells.push_back(number_text(row.goodput_per_second));
  }
  for (const Loss& loss : shown) {
    cells.push_back(part_text(row.*loss.count, row));
  }
  for (const double latency : {row.p50_seconds, row.p99_seconds}) {
    cells.push_back(row.completed == 0 ? "-" : time_text(latency));
  }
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
  const bool has_labels = of_tenants && !result.tenant_labels.empty();
  if (has_labels) {
    table.columns.push_back({"label", true});
  }
  for (const Run& run : result.runs) {
    table.columns.push_back({"done/s", false, run.name});
    if (result.has_goals) {
      table.columns.push_back({"goodput/s"});
    }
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
    if (has_labels) {
      cells.push_back(short_name(result.tenant_labels[index]));
    }
    for (const Run& run : result.runs) {
      add_figures(cells, (run.*rows_of)[index], shown, result.has_goals);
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

Table refusal_table(const LoadResult& result, std::size_t limit) {
  Table table{{{"tenant", true}, {"refused as", true}}};
  std::set<std::string> reasons;
  for (const Run& run : result.runs) {
    table.columns.push_back({run.name});
    for (const Refusals& refusals : run.total.refused_by) {
      reasons.insert(refusals.reason);
    }
  }
  const std::vector<Outcomes>& own = result.runs.front().tenants;
  for (const std::size_t index : worst_rows(own, limit)) {
    const auto has_only_queue_full = [&](const Run& run) {
      const Outcomes& row = run.tenants[index];
      return row.refused == refused_as(to_string(Reason::queue_full), row);
    };
    if (std::ranges::all_of(result.runs, has_only_queue_full)) {
      continue;
    }
    for (const std::string& reason : reasons) {
      std::vector<std::string> cells{short_name(own[index].name), printable(reason)};
      std::uint64_t in_any_run = 0;
      for (const Run& run : result.runs) {
        const std::uint64_t count = refused_as(reason, run.tenants[index]);
        cells.push_back(part_text(count, run.tenants[index]));
        in_any_run += count;
      }
      if (in_any_run != 0) {
        table.rows.push_back(std::move(cells));
      }
    }
  }
  return table;
}

std::vector<std::string> summary_sentences(const LoadResult& result) {
  const Run& own = result.runs.front();
  const std::string cpus =
      result.is_simulated ? "unlimited CPUs" : counted(result.observation.cpus, "CPU");
  std::vector<std::string> sentences{fmt::format(
      "{} tasks in {}{}, on {} and {}. Latency counts from the intended arrival.",
      count_text(own.total.offered), time_text(result.observation.seconds),
      result.is_simulated ? " of simulated time" : "", counted(own.threads, "thread"), cpus)};
  for (const Run& run : result.runs) {
    std::string& sentence = sentences.emplace_back(run.name + ": ");
    for (const Loss& loss : losses_to_show(result)) {
      sentence += fmt::format("{} {}{}, ", count_text(run.total.*loss.count), loss.heading,
                              loss.count == &Outcomes::refused ? reasons_text(run.total) : "");
    }
    sentence += fmt::format("{:.1f} threads idle on average",
                            std::max(0.0, run.threads - run.busy_threads));
    sentence += result.is_simulated
                    ? "."
                    : ", generator's p99 lag " + time_text(run.generator_lag_p99_seconds) + ".";
  }
  return sentences;
}

std::string result_text(const LoadResult& result) {
  constexpr std::size_t most_rows = 20;
  std::string text = fmt::format("{}\n\n{}\n{}\n", printable(result.title),
                                 table_text(tenant_table(result, most_rows)),
                                 table_text(lane_table(result, most_rows)));
  if (const Table refusals = refusal_table(result, most_rows); !refusals.rows.empty()) {
    text += table_text(refusals) + "\n";
  }
  for (const std::string& sentence : summary_sentences(result)) {
    text += sentence + "\n";
  }
  return text;
}

}  // namespace bulkhead::cli
