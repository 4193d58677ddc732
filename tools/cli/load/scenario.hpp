#pragma once

#include <bulkhead/config_reader.hpp>
#include <bulkhead/options.hpp>

#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::cli {

using Time = std::chrono::nanoseconds;

/// How a dependency behaves from `at` until its next phase.
struct Phase {
  Time at{};
  double speed = 1;                ///< Divides the length of a call.
  int best_concurrency = INT_MAX;  ///< The most calls that it serves without slowing down.
  /// With n calls in flight beyond that, its throughput is (best / n)^congestion of its best.
  double congestion = 0.5;
};

/// What tasks call while they block, such as a database.
struct Dependency {
  std::string name{};
  std::vector<Phase> phases{};  ///< In order of time. The first is at 0.
};

/// One stream of like tasks. Several streams may have the same key.
struct Tenant {
  std::string name{};
  std::string key{};
  double rate = 0;    ///< Tasks a second.
  int burst = 1;      ///< Tasks that arrive together.
  bool even = false;  ///< Equal gaps between arrivals, and not random ones.
  Time start{};
  Time stop = Time::max();

  Time cpu{};
  Time block{};
  int weight = 1;
  std::optional<Time> max_wait{};
  std::optional<Time> timeout{};
  std::optional<Time> deadline{};  ///< From the intended arrival.
  int priority = 0;
  std::optional<std::uint64_t> strand{};
  std::string label{};
  std::size_t bytes = 0;
  std::optional<Time> delay{};
  bool join = false;

  std::optional<std::size_t> dependency{};  ///< An index into `Scenario::dependencies`.
  /// The longest latency that counts as goodput. The executor is not told of it.
  std::optional<Time> latency_goal{};
};

/// Another executor that runs the same load, for comparison.
enum class Comparison : std::uint8_t {
  shared_pool,
  normal_cpu,
  plain_lanes,
  fair_lanes,
  no_overload_control
};

struct Scenario {
  std::string title{};
  Options options{};
  Time duration = std::chrono::seconds(2);
  Time grace = std::chrono::seconds(5);  ///< How long tasks may go on after `duration`.
  int seed = 1;
  std::vector<Comparison> compare{Comparison::shared_pool};
  std::vector<Tenant> tenants{};
  std::vector<Dependency> dependencies{};
};

/// Throws `ConfigError`. `lanes`, if given, takes the place of the file's own options.
Scenario read_scenario(const config::Value& root, const std::optional<Options>& lanes = {});

}  // namespace bulkhead::cli
