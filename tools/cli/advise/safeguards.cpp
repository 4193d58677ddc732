#include "advise/safeguards.hpp"

#include <bulkhead/config_units.hpp>

#include "advise/sizing.hpp"
#include "io/input.hpp"
#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace bulkhead::cli {
namespace {

/// Run times this many times the usual are beyond noise.
constexpr double congested_slowdown = 2;
/// A lane with fewer slots has little range in which to find a limit.
constexpr int least_adaptive_slots = 4;
/// A mean wait above both of these is a queue that stands.
constexpr double long_wait_seconds = 0.1;
constexpr double long_wait_in_runs = 5;
constexpr double mebibyte = 1 << 20;
/// A lane that cannot hold more than this is left without a budget.
constexpr double modest_bytes = 256 * mebibyte;

std::string mebibytes_text(double bytes) { return number_text(bytes / mebibyte) + " MiB"; }

/// Two run times keep every slot busy. The floor leaves room for the scheduler's own delays.
std::chrono::nanoseconds target_wait_for(const Traffic& traffic) {
  const std::chrono::duration<double> target(std::clamp(2 * traffic.run_seconds, 0.01, 3'600.0));
  return std::chrono::round<std::chrono::milliseconds>(target);
}

}  // namespace

bool is_congested(const LaneLoad& lane, const Observation& observation) {
  return !lane.is_adaptive && lane.size.max_concurrency >= least_adaptive_slots &&
         lane.usual_run_seconds > 0 &&
         lane.traffic.run_seconds > congested_slowdown * lane.usual_run_seconds &&
         is_overloaded(lane, observation);
}

Safeguards safeguards_for(const LaneLoad& lane, const Size& size, const std::string& subject,
                          const Observation& observation, std::vector<Finding>& findings) {
  Safeguards safeguards;
  if (lane.is_halted || lane.traffic.tasks + lane.over_budget < min_tasks) {
    return safeguards;
  }
  const Traffic& traffic = lane.traffic;

  if (is_congested(lane, observation)) {
    safeguards.min_concurrency = 1;
    findings.push_back(
        {"congested", lane.name, subject + " slows down under its load.",
         fmt::format("{} Its tasks usually take {}.", load_evidence(lane, observation),
                     time_text(lane.usual_run_seconds)),
         "More slots may only slow what its tasks call. Set min_concurrency = 1, and the lane "
         "finds the least limit that gets full throughput."});
  }

  if (const auto target = target_wait_for(traffic);
      !lane.has_target_wait && is_overloaded(lane, observation) &&
      lane.wait_seconds > std::max(long_wait_seconds, long_wait_in_runs * traffic.run_seconds)) {
    safeguards.target_wait = target;
    findings.push_back(
        {"standing_queue", lane.name, subject + " has a queue that does not drain.",
         fmt::format("Its tasks wait {} on average, and then run for {}.",
                     time_text(lane.wait_seconds), time_text(traffic.run_seconds)),
         fmt::format("Set target_wait = \"{}\". Under overload the lane then refuses the excess "
                     "at once, and serves the rest promptly.",
                     config::duration_text(target))});
  }

  const double places = static_cast<double>(size.max_concurrency) + size.queue_capacity;
  const double enough = std::max(modest_bytes, 2 * lane.bytes_each * size.max_concurrency);
  if (lane.max_bytes == 0 && lane.bytes_each * places > 2 * enough) {
    const double budget = std::ceil(std::min(enough, max_input_number) / mebibyte) * mebibyte;
    safeguards.max_bytes = static_cast<std::size_t>(budget);
    findings.push_back(
        {"unbounded_bytes", lane.name, subject + " could hold a lot of memory.",
         fmt::format("Its tasks declare {} each, so its {} slots and queue places could hold {}.",
                     mebibytes_text(lane.bytes_each), number_text(places),
                     mebibytes_text(lane.bytes_each * places)),
         fmt::format("Set max_bytes to {}, which keeps every slot busy.", mebibytes_text(budget))});
  } else if (lane.over_budget >= 5 && lane.over_budget > 0.01 * traffic.tasks) {
    findings.push_back(
        {"over_budget", lane.name, subject + " runs out of its byte budget.",
         fmt::format("It refused {} as over_budget, with max_bytes at {}.",
                     counted(lane.over_budget, "task"), mebibytes_text(lane.max_bytes)),
         "If the machine has the memory, raise max_bytes."});
  }
  return safeguards;
}

}  // namespace bulkhead::cli
