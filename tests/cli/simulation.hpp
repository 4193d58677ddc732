#pragma once

#include <bulkhead/bulkhead.hpp>

#include <algorithm>
#include <deque>
#include <set>

#include "load/summary.hpp"

// A load in simulated time, so that tests of what is made of it do not depend on the machine.
namespace bulkhead::test {

/// Slots and a bounded first-in, first-out queue. It knows nothing of time limits.
class SimulatedLane {
 public:
  explicit SimulatedLane(cli::Size size)
      : capacity_(static_cast<std::size_t>(size.queue_capacity)) {
    for (int slot = 0; slot < size.max_concurrency; ++slot) {
      free_from_.insert(cli::Time(0));
    }
  }

  void submit(cli::Record& record, const cli::Tenant& tenant) {
    std::erase_if(starts_, [&](cli::Time start) { return start <= record.arrival; });
    const auto last_slot = std::next(free_from_.begin(), tenant.weight - 1);
    const cli::Time start =
        std::max({record.arrival, *last_slot, starts_.empty() ? cli::Time(0) : starts_.back()});
    if (start > record.arrival && starts_.size() == capacity_) {
      record.reason = Reason::queue_full;
      return;
    }
    record.accepted = true;
    record.start = start;
    record.end = start + tenant.cpu + tenant.block;
    starts_.push_back(start);
    free_from_.erase(free_from_.begin(), std::next(last_slot));
    for (int slot = 0; slot < tenant.weight; ++slot) {
      free_from_.insert(record.end);
    }
  }

 private:
  std::size_t capacity_;
  std::multiset<cli::Time> free_from_;
  std::deque<cli::Time> starts_;
};

/// A real executor only says what the lanes are and where each key goes.
inline cli::LoadResult simulate(const cli::Scenario& scenario) {
  const Executor router(scenario.options);
  const std::vector<cli::LanePlan> plans = cli::plans_of(router.stats());
  std::vector<SimulatedLane> lanes;
  lanes.reserve(plans.size());
  for (const cli::LanePlan& plan : plans) {
    lanes.emplace_back(plan.size);
  }
  cli::Trace trace = cli::plan_arrivals(scenario);
  for (cli::Record& record : trace) {
    const cli::Tenant& tenant = scenario.tenants[record.tenant];
    record.lane = static_cast<std::uint32_t>(router.lane_for(tenant.name).index());
    lanes[record.lane].submit(record, tenant);
  }
  return cli::summarize(scenario, plans, trace);
}

inline cli::Scenario scenario_from(const std::string& toml) {
  return cli::read_scenario(config::Value::parse(toml, "test.toml"));
}

}  // namespace bulkhead::test
