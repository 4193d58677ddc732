#include "load/dependency.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace bulkhead::cli {
namespace {

/// No scenario lasts as long as the cap, which prevents overflow.
Time scaled_block(const Tenant& tenant, double factor) {
  constexpr Time cap = std::chrono::hours(24);
  return std::chrono::round<Time>(
      std::min<std::chrono::duration<double, std::nano>>(tenant.block * factor, cap));
}

}  // namespace

Time DependencyCalls::begin(const Tenant& tenant, Time now) {
  if (!tenant.dependency) {
    return tenant.block;
  }
  const std::vector<Phase>& phases = dependencies_[*tenant.dependency].phases;
  const Phase& phase = *std::prev(std::ranges::upper_bound(phases, now, {}, &Phase::at));
  const double calls = ++in_flight_[*tenant.dependency];
  // With an exponent of 1 the calls would share a level throughput. Any more makes it fall.
  const double slowdown =
      std::pow(std::max(1.0, calls / phase.best_concurrency), 1 + phase.congestion);
  return scaled_block(tenant, slowdown / phase.speed);
}

void DependencyCalls::end(const Tenant& tenant) {
  if (tenant.dependency) {
    [[maybe_unused]] const int left = --in_flight_[*tenant.dependency];
    assert(left >= 0);
  }
}

Time shortest_block(const Scenario& scenario, const Tenant& tenant) {
  if (!tenant.dependency) {
    return tenant.block;
  }
  const std::vector<Phase>& phases = scenario.dependencies[*tenant.dependency].phases;
  return scaled_block(tenant, 1 / std::ranges::max(phases, {}, &Phase::speed).speed);
}

}  // namespace bulkhead::cli
