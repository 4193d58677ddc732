#pragma once

#include "lane/lane_state.hpp"

#include <bulkhead/options.hpp>

#include <cstddef>
#include <string>
#include <vector>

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

/// One for each lane, or none if there are no shared workers.
inline std::vector<int> shares_of(const Options& options) {
  std::vector<int> shares;
  for (std::size_t index = 0; options.shared_workers > 0 && index < lane_count(options); ++index) {
    shares.push_back(lane_options(options, index).share);
  }
  return shares;
}

inline LiveOptions live_options_of(const LaneOptions& lane) noexcept {
  return {.max_concurrency = lane.max_concurrency,
          .queue_capacity = lane.queue_capacity,
          .max_wait = lane.max_wait ? lane.max_wait->count() : never,
          .is_fair = lane.fair || lane.per_key.max_concurrency || lane.per_key.queue_capacity,
          .key_rules = {lane.per_key.max_concurrency.value_or(KeyRules::dynamic),
                        lane.per_key.queue_capacity.value_or(KeyRules::dynamic)},
          .target_wait = lane.target_wait ? lane.target_wait->count() : never,
          .min_concurrency = lane.min_concurrency.value_or(0),
          .max_bytes = lane.max_bytes.value_or(ByteBudget::unlimited)};
}

/// All but the name and the index.
inline LaneSpec spec_of(const LaneOptions& lane, const Options& options) noexcept {
  LaneSpec spec;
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
