#pragma once

#include "load/scenario.hpp"
#include "load/trace.hpp"

#include <string>
#include <vector>

namespace bulkhead::cli {

/// The executor of one run.
struct Setup {
  std::string name{};
  Options options{};
  /// The scenario's lanes, if this executor is one pool in their place. Each record then keeps its
  /// lane, and its task gets that lane's `max_wait`.
  const std::vector<LanePlan>* pooled_lanes = nullptr;
  /// Tasks go without their priority and strand, for which this executor would refuse them.
  bool ignores_order = false;
};

/// `lanes` are the scenario's own, and must outlive the result.
Setup setup_for(Comparison comparison, const Scenario& scenario,
                const std::vector<LanePlan>& lanes);

}  // namespace bulkhead::cli
