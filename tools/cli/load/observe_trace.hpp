#pragma once

#include "advise/observation.hpp"
#include "load/trace.hpp"

#include <vector>

namespace bulkhead::cli {

/// What the advisor needs from a played trace.
Observation observe(const Scenario& scenario, const std::vector<LanePlan>& lanes,
                    const Trace& trace);

}  // namespace bulkhead::cli
