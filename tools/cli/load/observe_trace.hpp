#pragma once

#include "advise/observation.hpp"
#include "load/trace.hpp"

#include <vector>

namespace bulkhead::cli {

/// The advisor's input, from a trace that has run.
Observation observe(const Scenario& scenario, const std::vector<LanePlan>& lanes,
                    const Trace& trace);

}  // namespace bulkhead::cli
