#include "advise/observe_server.hpp"

#include <bulkhead/prometheus_series.hpp>

#include "advise/sizing.hpp"
#include "text/format.hpp"

#include <algorithm>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

double mean_seconds(const Histogram& times) {
  return ratio(times.sum.count(), static_cast<double>(times.count()));
}

LaneLoad load_of(const ScrapedLane& lane) {
  const auto count = [](std::uint64_t value) { return static_cast<double>(value); };
  const auto& refused = lane.refused_by;
  const double no_room =
      count(refused[Reason::queue_full] + refused[Reason::no_slot] + refused[Reason::overloaded]);
  // Metrics hold no weights. The mean weight of the active tasks is the estimate.
  const double weight = std::max(1.0, ratio(lane.slots_in_use, count(lane.active)));
  const Traffic traffic{.tasks = count(lane.accepted) + no_room +
                                 count(refused[Reason::bad_weight] + refused[Reason::key_full]),
                        .run_seconds = mean_seconds(lane.run_time),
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
                .hot_key_traffic = traffic,
                .is_fair = lane.fair,
                .has_target_wait = lane.target_wait.count() > 0,
                .is_adaptive = lane.min_concurrency > 0,
                .limit = lane.limit,
                .key_refused = count(refused[Reason::key_full]),
                .wait_seconds = mean_seconds(lane.queue_wait),
                .is_stuck = lane.stuck > 0,
                .max_bytes = count(lane.max_bytes),
                .bytes_each = ratio(count(lane.bytes_in_use), count(lane.active + lane.pending)),
                .over_budget = count(refused[Reason::over_budget])};
  load.hot_key_traffic.tasks *= lane.hottest_key_share;
  return load;
}

}  // namespace

Observation observe(const ScrapedExecutor& executor, const ScrapedExecutor& earlier) {
  Observation observation{.executor = executor.name,
                          .seconds = executor.seconds,
                          .partitions = executor.partitions,
                          .shared_workers = executor.shared_workers,
                          .culprits = culprits_in(executor)};
  std::unordered_map<std::string_view, double> usual_run_seconds;
  for (const ScrapedLane& lane : earlier.lanes) {
    if (static_cast<double>(lane.run_time.count()) >= min_tasks) {
      usual_run_seconds[lane.name] = mean_seconds(lane.run_time);
    }
  }
  std::unordered_map<std::string_view, std::string_view> hot_keys;
  for (const LaneStatus& lane : executor.status.lanes) {
    if (!lane.hot_keys.empty()) {
      hot_keys[lane.name] = lane.hot_keys.front().key;
    }
  }
  for (const ScrapedLane& lane : executor.lanes) {
    LaneLoad& load = observation.lanes.emplace_back(load_of(lane));
    load.usual_run_seconds = usual_run_seconds[lane.name];
    load.hot_key = hot_keys[lane.name];
  }
  return observation;
}

}  // namespace bulkhead::cli
