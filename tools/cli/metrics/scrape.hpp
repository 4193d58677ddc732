#pragma once

#include <bulkhead/stats.hpp>

#include "metrics/status.hpp"

#include <string>
#include <string_view>
#include <vector>

// A server's metrics, read back into the counters that they came from.
namespace bulkhead::cli {

/// Its histograms are only as fine as the exported ones: a factor of two.
struct ScrapedLane : LaneStats {
  int partitions = 0;  ///< 1 for a partition, and how many there are among folded lanes.
  int stuck = 0;       ///< Likewise, for a lane that has a stuck task.
};

struct ScrapedExecutor {
  std::string name{};
  double seconds = 0;  ///< The time that the counters cover.
  int partitions = 0;
  int shared_workers = 0;
  std::vector<ScrapedLane> lanes{};
  bool shared_workers_stuck = false;
  ExecutorStatus status{};  ///< Empty if there was no status page.
};

using Scrape = std::vector<ScrapedExecutor>;

/// Takes the lines in any order, and skips series that it does not know. Throws a
/// `std::runtime_error` that names `source` if a series is missing, repeated or out of range.
Scrape parse_metrics(std::string_view text, const std::string& source);

}  // namespace bulkhead::cli
