#pragma once

#include "load/result.hpp"
#include "load/trace.hpp"

#include <string>
#include <string_view>
#include <vector>

// Builds a result from traces that have run.
namespace bulkhead::cli {

/// The name of the run on the scenario's own executor.
std::string_view own_run_name(const std::vector<LanePlan>& lanes);

/// Own and shared workers, without spares.
int thread_count(const Scenario& scenario, const std::vector<LanePlan>& lanes);

/// Starts a result, with no runs yet, from the trace of the scenario's own executor.
LoadResult summarize(const Scenario& scenario, const std::vector<LanePlan>& lanes,
                     const Trace& trace);

void add_run(LoadResult& result, std::string_view name, const Scenario& scenario,
             const std::vector<LanePlan>& lanes, const Trace& trace, const LimitHistory& limits);

}  // namespace bulkhead::cli
