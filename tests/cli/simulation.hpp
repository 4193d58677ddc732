#pragma once

#include <bulkhead/bulkhead.hpp>

#include <string>
#include <string_view>

#include "load/runner.hpp"

// A load in simulated time, so that tests of what is made of it do not depend on the machine.
namespace bulkhead::test {

inline cli::LoadResult simulate(const cli::Scenario& scenario) {
  return cli::run_scenario(scenario, cli::RunMode::simulated, [](std::string_view, double) {});
}

inline cli::Scenario scenario_from(const std::string& toml) {
  return cli::read_scenario(config::Value::parse(toml, "test.toml"));
}

}  // namespace bulkhead::test
