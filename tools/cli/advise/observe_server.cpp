#include "advise/observe_server.hpp"

#include <bulkhead/prometheus_series.hpp>

#include "text/format.hpp"

#include <algorithm>

namespace bulkhead::cli {
namespace {

LaneLoad load_of(const ScrapedLane& lane) {
  const auto count = [](std::uint64_t value) { return static_cast<double>(value); };
  const auto& refused = lane.refused_by;
  const double no_room = count(refused[Reason::queue_full] + refused[Reason::no_slot]);
  // Metrics hold no weights. The mean weight of the active tasks is the estimate.
  const double weight = std::max(1.0, ratio(lane.slots_in_use, count(lane.active)));
  const Traffic traffic{
      .tasks = count(lane.accepted) + no_room + count(refused[Reason::bad_weight]),
      .run_seconds = ratio(lane.run_time.sum.count(), count(lane.run_time.count())),
      .weight = weight,
      .max_wait_seconds = in_seconds(lane.max_wait)};
  LaneLoad load{.name = lane.name,
                .is_partition = lane.partitions > 0,
                .is_folded = lane.name == series::folded_lane,
                .is_halted = lane.paused || lane.closed,
                .size = size_of(lane),
                .traffic = traffic,
                .refused = no_room,
                .expired = count(lane.dropped_by[Reason::expired]),
                .too_heavy = count(refused[Reason::bad_weight]),
                .peak_slots = count(lane.peak_active) * weight,
                .oldest_running_seconds = in_seconds(lane.oldest_running),
                .hot_key_traffic = traffic};
  load.hot_key_traffic.tasks *= lane.hottest_key_share;
  return load;
}

}  // namespace

Observation observe(const ScrapedExecutor& executor) {
  Observation observation{.executor = executor.name,
                          .seconds = executor.seconds,
                          .partitions = executor.partitions,
                          .shared_workers = executor.shared_workers};
  for (const ScrapedLane& lane : executor.lanes) {
    observation.lanes.push_back(load_of(lane));
  }
  return observation;
}

}  // namespace bulkhead::cli
