#include "io/json.hpp"

#include <nlohmann/json.hpp>

#include <stdexcept>

namespace bulkhead::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcomes, name, offered, completed, refused, dropped, timed_out,
                                   per_second, p50_seconds, p99_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timeline, lane, p99_seconds, queue_depth, refusals_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run, name, threads, busy_threads, generator_lag_p99_seconds,
                                   total, lanes, tenants, timelines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Size, max_concurrency, workers, queue_capacity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traffic, tasks, run_seconds, cpu_seconds, weight,
                                   heaviest_weight, max_wait_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaneLoad, name, is_partition, is_folded, is_halted, size,
                                   traffic, refused, expired, too_heavy, peak_slots, peak_backlog,
                                   oldest_running_seconds, hot_key, hot_key_traffic)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Observation, executor, seconds, cpus, partitions, shared_workers,
                                   lanes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoadResult, title, configuration, tenant_lanes, runs,
                                   observation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaneView, executor, lane, state, slots_in_use, max_concurrency,
                                   pending, queue_capacity, completed_per_second,
                                   refused_per_second, dropped_per_second, failed_per_second,
                                   wait_p99_seconds, run_p99_seconds, oldest_waiting_seconds,
                                   hottest_key_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, kind, lane, headline, evidence, remedy)

namespace {

std::string dumped(const nlohmann::json& json) {
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string json_text(const LoadResult& result) { return dumped(result); }

std::string json_text(const std::vector<LaneView>& lanes) { return dumped({{"lanes", lanes}}); }

std::string json_text(const Advice& advice, const std::string& toml) {
  return dumped({{"findings", advice.findings}, {"toml", toml}});
}

LoadResult parse_load_result(const std::string& text, const std::string& source) {
  try {
    return nlohmann::json::parse(text).get<LoadResult>();
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();  // "[the error's id] words; last read: ..."
    const std::size_t start = cause.find(' ') + 1;
    throw std::runtime_error((source + ": not a result of `bulkhead load`: ")
                                 .append(cause.substr(start, cause.find(';') - start)));
  }
}

}  // namespace bulkhead::cli
