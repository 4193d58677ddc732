#pragma once

#include "lane/lane_state.hpp"

#include <bulkhead/options.hpp>

#include <cstddef>
#include <string>

// What an executor's options mean, with the defaults filled in.
namespace bulkhead::detail {

inline std::size_t partition_count(const Options& options) noexcept {
  constexpr int by_default = 4;
  return static_cast<std::size_t>(
      options.partitions.value_or(options.lanes.empty() ? by_default : 0));
}

inline std::size_t lane_count(const Options& options) noexcept {
  return partition_count(options) + options.lanes.size();
}

inline const LaneOptions& lane_options(const Options& options, std::size_t index) noexcept {
  const std::size_t partitions = partition_count(options);
  return index < partitions ? options.each : options.lanes[index - partitions];
}

inline std::string lane_name(const Options& options, std::size_t index) {
  const std::string& given = lane_options(options, index).name;
  if (index >= partition_count(options)) {
    return given;
  }
  return (given.empty() ? "partition" : given) + "-" + std::to_string(index);
}

/// All but the name and the index.
inline LaneSpec spec_of(const LaneOptions& lane, const Options& options) noexcept {
  LaneSpec spec;
  spec.max_wait = lane.max_wait ? lane.max_wait->count() : never;
  spec.most_slots = lane.max_concurrency_ceiling.value_or(lane.max_concurrency);
  spec.most_places = lane.queue_capacity_ceiling.value_or(lane.queue_capacity);
  spec.workers = lane.workers.value_or(spec.most_slots);
  spec.cpu = lane.cpu;
  spec.spares = lane.spare_workers;
  spec.borrows = options.shared_workers > 0 && spec.workers < spec.most_slots &&
                 lane.cpu != CpuClass::background;
  return spec;
}

}  // namespace bulkhead::detail
