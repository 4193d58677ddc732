#pragma once

#include <bulkhead/bulkhead.hpp>

#include <algorithm>
#include <cstddef>
#include <stdexcept>

namespace job_server {

/// Gives `lane` new limits, under the ceilings that it started with.
inline void take_limits(bulkhead::LaneOptions& lane, const bulkhead::LaneOptions& wanted) {
  lane.max_concurrency_ceiling = lane.max_concurrency_ceiling.value_or(lane.max_concurrency);
  lane.queue_capacity_ceiling = lane.queue_capacity_ceiling.value_or(lane.queue_capacity);
  lane.max_concurrency = wanted.max_concurrency;
  lane.queue_capacity = wanted.queue_capacity;
}

/// Applies the limits of `wanted` to an executor that was built from `options`: all of them, or
/// none if it throws.
inline void apply_limits(const bulkhead::Executor& executor, bulkhead::Options options,
                         const bulkhead::Options& wanted) {
  const auto name = &bulkhead::LaneOptions::name;
  if (wanted.partitions != options.partitions ||
      !std::ranges::is_permutation(wanted.lanes, options.lanes, {}, name, name)) {
    throw std::invalid_argument("adding, removing or renaming a lane needs a restart");
  }
  take_limits(options.each, wanted.each);
  for (bulkhead::LaneOptions& lane : options.lanes) {
    take_limits(lane, *std::ranges::find(wanted.lanes, lane.name, name));
  }
  bulkhead::validate(options);

  const std::size_t partitions = executor.partitions();
  for (std::size_t index = 0; index < executor.lane_count(); ++index) {
    const auto& lane = index < partitions ? options.each : options.lanes[index - partitions];
    executor.lane(index).set_limits({lane.max_concurrency, lane.queue_capacity});
  }
}

}  // namespace job_server
