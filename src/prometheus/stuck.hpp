#pragma once

#include <bulkhead/stats.hpp>

#include <algorithm>
#include <chrono>

// When a task counts as hung. The metrics and the status page share this rule.
namespace bulkhead::series {

/// A task that has run for longer than this is stuck. The lane's own p99 keeps a lane of long tasks
/// from counting as stuck.
inline std::chrono::nanoseconds stuck_after(const LaneStats& lane) {
  constexpr std::chrono::nanoseconds least = std::chrono::seconds(3);
  constexpr std::chrono::nanoseconds longest_p99 = std::chrono::hours(1);  // Histograms end sooner.
  return std::max(least, 2 * std::min(lane.run_time.quantile(0.99), longest_p99));
}

inline bool is_stuck(const LaneStats& lane) { return lane.oldest_running > stuck_after(lane); }

/// Whether stuck tasks hold every shared worker.
inline bool are_shared_workers_stuck(const Stats& executor) {
  return executor.shared_workers_held > stuck_after({}) &&
         std::ranges::all_of(executor.lanes, [&](const LaneStats& lane) {
           return lane.borrowed_workers == 0 || executor.shared_workers_held > stuck_after(lane);
         });
}

}  // namespace bulkhead::series
