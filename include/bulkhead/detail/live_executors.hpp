#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/lane.hpp>
#include <bulkhead/stats.hpp>

#include <vector>

namespace bulkhead::detail {

struct LiveExecutor {
  Stats stats{};  ///< As in `all_stats()`.
  std::vector<RunningTask> running{};
  std::vector<Lane> lanes{};  ///< In the order of `stats.lanes`.
};

/// Every executor that has not ended, for the status page.
BULKHEAD_API std::vector<LiveExecutor> live_executors();

}  // namespace bulkhead::detail
