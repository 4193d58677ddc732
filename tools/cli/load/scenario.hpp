#pragma once

#include <bulkhead/config_reader.hpp>
#include <bulkhead/options.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::cli {

using Time = std::chrono::nanoseconds;

/// One key, and the tasks that it sends.
struct Tenant {
  std::string name{};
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
};

/// Another executor that runs the same load, for comparison.
enum class Comparison : std::uint8_t { shared_pool, normal_cpu };

struct Scenario {
  std::string title{};
  Options options{};
  Time duration = std::chrono::seconds(2);
  Time grace = std::chrono::seconds(5);  ///< How long tasks may go on after `duration`.
  int seed = 1;
  std::vector<Comparison> compare{Comparison::shared_pool};
  std::vector<Tenant> tenants{};
};

/// Throws `ConfigError`. `lanes`, if given, takes the place of the file's own options.
Scenario read_scenario(const config::Value& root, const std::optional<Options>& lanes = {});

}  // namespace bulkhead::cli
