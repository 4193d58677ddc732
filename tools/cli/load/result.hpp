#pragma once

#include "advise/observation.hpp"

#include <cstdint>
#include <string>
#include <vector>

// What `bulkhead load` found. The fields are those of its JSON.
namespace bulkhead::cli {

struct Refusals {
  std::string reason{};  ///< As `to_string(Reason)` gives it.
  std::uint64_t count = 0;
};

/// The outcomes of the tasks of a lane or a tenant.
struct Outcomes {
  std::string name{};
  std::uint64_t offered = 0;
  std::uint64_t completed = 0;
  std::uint64_t refused = 0;
  std::uint64_t dropped = 0;  ///< Expired, or unfinished when the grace ran out.
  std::uint64_t timed_out = 0;
  double per_second = 0;  ///< Completed within the scenario's duration.
  /// The latency of the completed tasks, from their intended arrival.
  double p50_seconds = 0;
  double p99_seconds = 0;
  double goodput_per_second = 0;       ///< As `per_second`, without those that missed their goal.
  std::vector<Refusals> refused_by{};  ///< Only the reasons that occurred.
};

/// A lane or a tenant over equal steps of the scenario's duration.
struct Timeline {
  std::string lane{};                 ///< The name of the lane or the tenant.
  std::vector<double> p99_seconds{};  ///< By arrival. 0 where none completed.
  std::vector<double> queue_depth{};  ///< The highest in the step.
  std::vector<double> refusals_per_second{};
  std::vector<double> goodput_per_second{};  ///< By the time of completion.
  std::vector<double> limit{};               ///< Empty unless some lane finds its own limit.
};

/// The load on one executor. All runs list the same lanes and tenants, in the same order.
struct Run {
  std::string name{};
  int threads = 0;
  double busy_threads = 0;  ///< The mean.
  double generator_lag_p99_seconds = 0;
  Outcomes total{};
  std::vector<Outcomes> lanes{};
  std::vector<Outcomes> tenants{};
  std::vector<Timeline> timelines{};         ///< Only for the worst few lanes.
  std::vector<Timeline> tenant_timelines{};  ///< Only for the worst few tenants.
};

struct LoadResult {
  std::string title{};
  std::string configuration{};  ///< The executor's options, in TOML.
  std::vector<std::string> tenant_lanes{};
  std::vector<Run> runs{};  ///< The scenario's own executor is first.
  Observation observation{};
  std::vector<std::string> tenant_labels{};  ///< Empty if no tenant has a label.
  bool has_goals = false;                    ///< Some tenant has a latency goal or a deadline.
  bool is_simulated = false;
};

/// The indices, in order, of the at most `limit` rows that fared worst.
std::vector<std::size_t> worst_rows(const std::vector<Outcomes>& rows, std::size_t limit);

}  // namespace bulkhead::cli
