#pragma once

#include "load/result.hpp"
#include "load/scenario.hpp"

#include <cstdint>
#include <functional>
#include <string_view>

namespace bulkhead::cli {

/// Called several times a second with the run's name and its progress, from 0 to 1.
using Progress = std::function<void(std::string_view run, double done)>;

enum class RunMode : std::uint8_t { real_time, simulated };

/// Runs the scenario on its own executor, and then on each one that it is compared with.
LoadResult run_scenario(const Scenario& scenario, RunMode mode, const Progress& progress);

}  // namespace bulkhead::cli
