#pragma once

#include "load/result.hpp"
#include "load/scenario.hpp"

#include <functional>
#include <string_view>

namespace bulkhead::cli {

/// Told the name of the run and how far it is, from 0 to 1, several times a second.
using Progress = std::function<void(std::string_view run, double done)>;

/// Runs the scenario on its own executor, and then on each one that it is compared with.
LoadResult run_scenario(const Scenario& scenario, const Progress& progress);

}  // namespace bulkhead::cli
