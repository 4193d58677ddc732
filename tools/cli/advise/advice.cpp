#include "advise/advice.hpp"

#include "advise/sizing.hpp"
#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>

namespace bulkhead::cli {
namespace {

using Lanes = std::vector<LaneLoad>;

void require_evidence(const Observation& observation) {
  double tasks = 0;
  for (const LaneLoad& lane : observation.lanes) {
    tasks += lane.traffic.tasks;
  }
  if (tasks < min_tasks || observation.seconds <= 0) {
    throw std::runtime_error(fmt::format(
        "too little traffic to judge by: {} tasks in {}, and advice needs {}; watch for longer",
        number_text(tasks), time_text(observation.seconds), min_tasks));
  }
}

/// If there are too few shared workers, removes from `lanes` those that have no other problem.
void size_shared_workers(const Observation& observation, Lanes& lanes, Advice& advice) {
  double demand = 0;
  double lost = 0;
  for (const LaneLoad& lane : lanes) {
    if (borrows(lane, observation) && !lane.is_halted) {
      const double threads = lane.traffic.thread_seconds() / observation.seconds;
      demand +=
          std::max(0.0, std::min<double>(threads, lane.size.max_concurrency) - lane.size.workers);
      lost += lane.lost();
    }
  }
  if (demand <= saturation * observation.shared_workers ||
      capacity_for(demand) <= observation.shared_workers) {
    return;
  }
  advice.shared_workers = capacity_for(demand);
  advice.findings.push_back(
      {"too_small", "", "There are too few shared workers.",
       fmt::format(
           "The lanes that borrow need {} on average, and there are {}. They lost {} tasks.",
           number_text(demand), observation.shared_workers, number_text(lost)),
       fmt::format("Change shared_workers from {} to {}.", observation.shared_workers,
                   *advice.shared_workers)});
  std::erase_if(lanes, [&](const LaneLoad& lane) {
    return borrows(lane, observation) && !is_overloaded(lane, observation);
  });
}

double demand_of(const LaneLoad& lane) { return lane.traffic.slot_seconds(); }

/// The lower median of the partitions' demands, so that one of two partitions can count as hot.
double median_demand(const Lanes& partitions) {
  std::vector<double> demands(partitions.size());
  std::ranges::transform(partitions, demands.begin(), demand_of);
  std::sort(demands.begin(), demands.end());
  return demands[(demands.size() - 1) / 2];
}

/// Gives the partition's hot key a lane, and leaves the partition with the rest of its load.
void pin_hot_key(LaneLoad& partition, const Observation& observation, Advice& advice) {
  const double share =
      std::min(1.0, ratio(partition.hot_key_traffic.slot_seconds(), demand_of(partition)));
  const bool named = !partition.hot_key.empty();
  const std::string key = named ? "Key " + short_name(partition.hot_key) : "One key";
  advice.findings.push_back(
      {"hot_key", partition.name, fmt::format("{} floods {}.", key, short_name(partition.name)),
       fmt::format("{} The key makes {} of that load.", load_evidence(partition, observation),
                   percent_text(share)),
       std::string("Pin the key to a lane of its own.") +
           (named ? "" : " Metrics hold no keys: Lane::hot_keys() on the server names it.")});

  // With shuffle sharding, one key floods each partition of its hand.
  LaneLoad own = partition;
  own.is_partition = false;
  own.traffic = partition.hot_key_traffic;
  own.traffic.tasks = named ? 0 : own.traffic.tasks;
  for (const LaneLoad& lane : observation.lanes) {
    own.traffic.tasks += named && lane.hot_key == own.hot_key ? lane.hot_key_traffic.tasks : 0;
  }
  if (!named || std::ranges::count(advice.pins, own.hot_key, &Pin::key) == 0) {
    std::vector<Finding> on_new_lane;
    const Size size = size_lane(own, "That lane", observation, on_new_lane);
    advice.pins.push_back({own.hot_key, partition.name, size});
    advice.findings.back().remedy += fmt::format(" Give that lane {} slots and {} queue places.",
                                                 size.max_concurrency, size.queue_capacity);
    std::ranges::copy_if(on_new_lane, std::back_inserter(advice.findings),
                         [](const Finding& finding) { return finding.kind == "cpu_bound"; });
  }

  partition.traffic.tasks *= 1 - share;
  partition.refused = partition.expired = partition.peak_backlog = 0;
}

/// The partitions share one size, so the busiest one decides it.
void size_partitions(Lanes partitions, const Observation& observation, Advice& advice) {
  const double median = median_demand(partitions);
  double peak_slots = 0;
  for (LaneLoad& partition : partitions) {
    const bool in_trouble = loses_tasks(partition) || is_overloaded(partition, observation);
    if (in_trouble && !partition.is_halted && demand_of(partition) > 2 * median &&
        partition.hot_key_traffic.slot_seconds() >= demand_of(partition) / 2) {
      pin_hot_key(partition, observation, advice);
    }
    peak_slots = std::max(peak_slots, partition.peak_slots);
  }
  LaneLoad busiest = std::ranges::max(partitions, {}, [&](const LaneLoad& lane) {
    return std::tuple(is_overloaded(lane, observation), loses_tasks(lane), lane.too_heavy > 0,
                      demand_of(lane));
  });
  // A partition that was not seen may need all its threads.
  const bool saw_all = std::ssize(partitions) == observation.partitions;
  busiest.peak_slots = saw_all ? peak_slots : busiest.size.workers;

  const std::string subject = fmt::format("Each partition, going by {},", short_name(busiest.name));
  if (const Size size = size_lane(busiest, subject, observation, advice.findings);
      size != busiest.size) {
    advice.each = {busiest.name, busiest.size, size};
  }
}

Finding about_folded(const LaneLoad& folded) {
  return {"folded", folded.name, "Lanes that have no series of their own lose tasks.",
          fmt::format("Together they lost {} of {}.", number_text(folded.lost()),
                      number_text(folded.traffic.tasks)),
          "bulkhead_executor_slowest_folded_lane points to one. Add its name to "
          "ExportOptions::keep, or raise max_lanes, and ask again."};
}

}  // namespace

Advice advise(const Observation& observation) {
  require_evidence(observation);
  Advice advice;
  Lanes lanes = observation.lanes;
  size_shared_workers(observation, lanes, advice);

  Lanes partitions;
  for (const LaneLoad& lane : lanes) {
    if (lane.is_folded) {
      if (loses_tasks(lane)) {
        advice.findings.push_back(about_folded(lane));
      }
    } else if (lane.is_partition) {
      partitions.push_back(lane);
    } else if (const Size size =
                   size_lane(lane, "Lane " + short_name(lane.name), observation, advice.findings);
               size != lane.size) {
      advice.lanes.push_back({lane.name, lane.size, size});
    }
  }
  if (!partitions.empty()) {
    size_partitions(std::move(partitions), observation, advice);
  }
  return advice;
}

}  // namespace bulkhead::cli
