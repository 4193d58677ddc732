#pragma once

#include "metrics/scrape.hpp"
#include "text/table.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// One row of `bulkhead top`. The fields are those of its JSON.
struct LaneView {
  std::string executor{};
  std::string lane{};
  /// "stuck", "starved", "refusing", "dropping", "failing", "closed", "paused", "queueing", "ok" or
  /// "idle".
  std::string state{};
  int slots_in_use = 0;
  int max_concurrency = 0;
  std::uint64_t pending = 0;
  int queue_capacity = 0;
  double completed_per_second = 0;
  double refused_per_second = 0;
  double dropped_per_second = 0;
  double failed_per_second = 0;
  double wait_p99_seconds = 0;
  double run_p99_seconds = 0;
  double oldest_waiting_seconds = 0;
  double hottest_key_share = 0;
  int limit = 0;  ///< `max_concurrency`, unless the lane finds its own limit.
};

/// Worst first: by state, then by tasks lost a second, then by waiting time, then by throughput.
std::vector<LaneView> view_of(const Scrape& scrape);

/// The columns that matter least are last, where a narrow terminal cuts them off.
Table view_table(const std::vector<LaneView>& lanes);

}  // namespace bulkhead::cli
