#pragma once

#include "load/scenario.hpp"

#include <atomic>
#include <vector>

namespace bulkhead::cli {

/// The calls that one run has in flight to each of the scenario's dependencies. Thread-safe.
class DependencyCalls {
 public:
  explicit DependencyCalls(const std::vector<Dependency>& dependencies)
      : dependencies_(dependencies), in_flight_(dependencies.size()) {}

  /// How long a task of `tenant` that starts to block at `now` will block.
  Time begin(const Tenant& tenant, Time now);
  void end(const Tenant& tenant);

 private:
  const std::vector<Dependency>& dependencies_;
  std::vector<std::atomic<int>> in_flight_;
};

/// The least time for which a task of `tenant` blocks, at any point of the scenario.
Time shortest_block(const Scenario& scenario, const Tenant& tenant);

}  // namespace bulkhead::cli
