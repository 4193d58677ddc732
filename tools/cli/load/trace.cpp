#include "load/trace.hpp"

#include "text/format.hpp"

#include <algorithm>
#include <random>

namespace bulkhead::cli {

Trace plan_arrivals(const Scenario& scenario) {
  std::mt19937_64 random(static_cast<std::uint64_t>(scenario.seed));
  Trace trace;
  for (std::uint32_t index = 0; index < scenario.tenants.size(); ++index) {
    const Tenant& tenant = scenario.tenants[index];
    const double gap = tenant.burst / tenant.rate;
    const double length = in_seconds(tenant.stop - tenant.start);
    std::exponential_distribution<double> random_gap(1 / gap);
    // A random phase keeps tenants with equal gaps from all arriving at once.
    double offset = tenant.even ? std::uniform_real_distribution(0.0, std::min(gap, length))(random)
                                : random_gap(random);
    while (offset < length) {
      const auto since_start = std::chrono::floor<Time>(std::chrono::duration<double>(offset));
      trace.insert(trace.end(), static_cast<std::size_t>(tenant.burst),
                   {.arrival = tenant.start + since_start, .tenant = index});
      offset += tenant.even ? gap : random_gap(random);
    }
  }
  std::ranges::stable_sort(trace, {}, &Record::arrival);
  return trace;
}

std::vector<LanePlan> plans_of(const Stats& stats) {
  std::vector<LanePlan> plans;
  plans.reserve(stats.lanes.size());
  for (const LaneStats& lane : stats.lanes) {
    plans.push_back({lane.name, plans.size() < stats.partitions, size_of(lane),
                     lane.max_wait > Time(0) ? std::optional(lane.max_wait) : std::nullopt,
                     lane.fair, lane.min_concurrency > 0, lane.target_wait > Time(0)});
  }
  return plans;
}

}  // namespace bulkhead::cli
