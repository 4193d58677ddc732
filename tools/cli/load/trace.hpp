#pragma once

#include <bulkhead/outcome.hpp>

#include "advise/observation.hpp"
#include "load/scenario.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// One task's times and outcome. Times count from the start of the run.
struct Record {
  static constexpr Time never{-1};

  Time arrival{};  ///< When it was meant to be submitted.
  Time start = never;
  Time end = never;       ///< When its body ended, or when it was dropped.
  float lag_seconds = 0;  ///< How late it was submitted.
  std::uint32_t tenant = 0;
  /// The index of its lane in the scenario's executor, even in a run on a shared pool.
  std::uint32_t lane = 0;
  bool accepted = false;
  Reason reason = Reason::none;

  [[nodiscard]] bool started() const { return start != never; }
};

/// In order of arrival.
using Trace = std::vector<Record>;

/// A plot divides the scenario's duration into this many steps.
inline constexpr std::size_t timeline_steps = 50;

/// Each lane's `LaneStats::limit` in each step. Empty if a run did not sample them.
using LimitHistory = std::vector<std::vector<double>>;

/// The scenario's tasks, with their tenants and arrivals. The seed decides them.
Trace plan_arrivals(const Scenario& scenario);

/// A lane of the scenario's executor.
struct LanePlan {
  std::string name{};
  bool is_partition = false;
  Size size{};
  std::optional<Time> max_wait{};
  bool is_fair = false;
  bool is_adaptive = false;  ///< It finds its own limit.
  bool has_target_wait = false;
};

std::vector<LanePlan> plans_of(const Stats& stats);

}  // namespace bulkhead::cli
