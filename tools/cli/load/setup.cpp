#include "load/setup.hpp"

#include "load/summary.hpp"

#include <algorithm>

namespace bulkhead::cli {
namespace {

/// One lane with the threads and queue places of all the scenario's.
Options shared_pool(const Scenario& scenario, const std::vector<LanePlan>& lanes) {
  const int threads = thread_count(scenario, lanes);
  LaneOptions pool{.max_concurrency = threads, .queue_capacity = 0, .workers = threads};
  for (const LanePlan& lane : lanes) {
    pool.queue_capacity += lane.size.queue_capacity;
    pool.spare_workers += lane.is_partition ? scenario.options.each.spare_workers : 0;
    // A task that fits its lane must fit the pool.
    pool.max_concurrency = std::max(pool.max_concurrency, lane.size.max_concurrency);
  }
  for (const LaneOptions& lane : scenario.options.lanes) {
    pool.spare_workers += lane.spare_workers;
  }
  return {.partitions = 1, .each = pool};
}

template <class Change>
Options with_every_lane(Options options, Change change) {
  change(options.each);
  std::ranges::for_each(options.lanes, change);
  return options;
}

}  // namespace

Setup setup_for(Comparison comparison, const Scenario& scenario,
                const std::vector<LanePlan>& lanes) {
  const auto changed = [&](auto change) { return with_every_lane(scenario.options, change); };
  switch (comparison) {
    case Comparison::shared_pool:
      return {.name = "one shared pool",
              .options = shared_pool(scenario, lanes),
              .pooled_lanes = &lanes,
              .ignores_order = true};
    case Comparison::normal_cpu:
      return {"without CPU classes",
              changed([](LaneOptions& lane) { lane.cpu = CpuClass::normal; })};
    case Comparison::plain_lanes:
      return {.name = "plain lanes",
              .options = changed([](LaneOptions& lane) {
                lane.fair = false;
                lane.per_key = {};
              }),
              .ignores_order = true};
    case Comparison::fair_lanes:
      return {"fair lanes", changed([](LaneOptions& lane) { lane.fair = true; })};
    case Comparison::no_overload_control:
      break;
  }
  return {"without overload control", changed([](LaneOptions& lane) {
            lane.target_wait.reset();
            lane.min_concurrency.reset();
            lane.max_bytes.reset();
          })};
}

}  // namespace bulkhead::cli
