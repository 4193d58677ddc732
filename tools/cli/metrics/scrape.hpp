#pragma once

#include <bulkhead/stats.hpp>

#include <string>
#include <string_view>
#include <vector>

// A server's metrics, read back into the counters that they came from.
namespace bulkhead::cli {

/// Its histograms are only as fine as the exported ones: a factor of two.
struct ScrapedLane : LaneStats {
  int partitions = 0;  ///< 1 for a partition, and how many there are among folded lanes.
};

struct ScrapedExecutor {
  std::string name{};
  double seconds = 0;  ///< The time that the counters cover.
  int partitions = 0;
  int shared_workers = 0;
  std::vector<ScrapedLane> lanes{};
};

using Scrape = std::vector<ScrapedExecutor>;

/// Skips the series of other libraries. Throws a `std::runtime_error` that names `source` if ours
/// are absent, malformed or cut short.
Scrape parse_metrics(std::string_view text, const std::string& source);

/// `after`, with counters that cover only the time since `before`. An executor that is new or
/// has restarted keeps all of its own.
Scrape since(const Scrape& before, Scrape after);

}  // namespace bulkhead::cli
