#pragma once

#include <bulkhead/prometheus.hpp>

#include <chrono>
#include <string>

#include "metrics/scrape.hpp"

namespace bulkhead::test {

/// A server after that many seconds. Its partition is idle. Each second, its lane "db" of two
/// slots runs 100 tasks of 20 ms and refuses 300.
inline Stats server_after(int seconds) {
  using namespace std::chrono_literals;
  LaneStats db{.name = "db \"main\"\n",
               .active = 2,
               .pending = 5,
               .max_concurrency = 2,
               .queue_capacity = 5,
               .workers = 2,
               .slots_in_use = 2,
               .hottest_key_share = 0.25};
  db.accepted = db.completed = 100 * static_cast<std::uint64_t>(seconds);
  db.refused = db.refused_by[Reason::queue_full] = 3 * db.accepted;
  for (std::uint64_t task = 0; task < db.completed; ++task) {
    db.run_time.add(20ms);
  }
  return {.name = "api",
          .lanes = {{.name = "partition-0", .max_concurrency = 1, .workers = 1}, db},
          .partitions = 1,
          .uptime = std::chrono::seconds(seconds)};
}

/// The counters that `executor` was read from.
inline Stats stats_of(const cli::ScrapedExecutor& executor) {
  return {.name = executor.name,
          .lanes = {executor.lanes.begin(), executor.lanes.end()},
          .partitions = static_cast<std::size_t>(executor.partitions),
          .shared_workers = executor.shared_workers,
          .uptime = std::chrono::round<std::chrono::nanoseconds>(
              std::chrono::duration<double>(executor.seconds))};
}

inline std::string metrics_after(int seconds) { return prometheus_text({server_after(seconds)}); }

}  // namespace bulkhead::test
