#pragma once

#include <bulkhead/outcome.hpp>

#include "advise/observation.hpp"
#include "load/scenario.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// The story of one task. Times count from the start of the run.
struct Record {
  static constexpr Time never{-1};

  Time arrival{};  ///< When it was meant to be submitted.
  Time start = never;
  Time end = never;       ///< Of its body, or else of its wait.
  float lag_seconds = 0;  ///< How late it was submitted.
  std::uint32_t tenant = 0;
  /// Its lane among the scenario's own, in a run on a shared pool too.
  std::uint32_t lane = 0;
  bool accepted = false;
  Reason reason = Reason::none;

  [[nodiscard]] bool started() const { return start != never; }
};

/// In order of arrival.
using Trace = std::vector<Record>;

/// The scenario's tasks, with their tenants and arrivals. The seed decides them.
Trace plan_arrivals(const Scenario& scenario);

/// A lane of the scenario's executor.
struct LanePlan {
  std::string name{};
  bool is_partition = false;
  Size size{};
  std::optional<Time> max_wait{};
};

std::vector<LanePlan> plans_of(const Stats& stats);

}  // namespace bulkhead::cli
