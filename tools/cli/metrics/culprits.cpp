#include "metrics/culprits.hpp"

#include <bulkhead/prometheus_series.hpp>

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace bulkhead::cli {
namespace {

/// Low enough to name each of three floods in one lane.
constexpr double least_hot_share = 0.25;

/// A lane that has hung before has a high p99, so a task is named at this age even if it is not
/// stuck.
constexpr double long_task_seconds = 3;

Culprit slow_task(const TaskStatus& task) {
  const std::string key = task.key.empty() ? "" : fmt::format("key {}, ", key_text(task.key));
  const std::string label =
      task.label.empty() ? "" : fmt::format("label {}, ", key_text(task.label));
  return {
      .kind = task.stuck ? "stuck" : "long_task",
      .lane = task.lane,
      .text = fmt::format("{} {} in {}: {}{}for {} on thread {}.", task.stuck ? "Stuck" : "Long",
                          task.in_callback ? "callback" : "task", short_name(task.lane), key, label,
                          time_text(task.age_seconds), task.thread),
      .key = task.key,
      .label = task.label,
      .age_seconds = task.age_seconds,
      .thread = task.thread};
}

void add_stuck(const ScrapedExecutor& executor, std::vector<Culprit>& culprits) {
  if (executor.shared_workers_stuck) {
    culprits.push_back({.kind = "shared_workers_stuck",
                        .text = fmt::format(
                            "Stuck tasks hold every shared worker ({}), so no lane can borrow one.",
                            executor.shared_workers)});
  }
  std::unordered_set<std::string_view> named;
  for (const TaskStatus& task : executor.status.running) {
    if (task.stuck) {
      culprits.push_back(slow_task(task));
      named.insert(task.lane);
    }
  }
  for (const ScrapedLane& lane : executor.lanes) {
    const bool is_named =
        lane.name == series::folded_lane ? !named.empty() : named.contains(lane.name);
    if (lane.stuck > 0 && !is_named) {
      const double age = in_seconds(lane.oldest_running);
      culprits.push_back(
          {.kind = "stuck",
           .lane = lane.name,
           .text = fmt::format("Stuck task in {}: for {}.", short_name(lane.name), time_text(age)),
           .age_seconds = age});
    }
  }
}

std::uint64_t lost_in(const LaneStatus& lane) { return lane.refused + lane.dropped + lane.failed; }

void add_folded(const ScrapedExecutor& executor, std::vector<Culprit>& culprits) {
  const auto folded = std::ranges::find(executor.lanes, series::folded_lane, &ScrapedLane::name);
  if (folded == executor.lanes.end()) {
    return;
  }
  for (const LaneStatus& lane : executor.status.lanes) {
    if (std::ranges::count(executor.lanes, lane.name, &ScrapedLane::name) > 0) {
      continue;
    }
    // The counts of a lane that was not listed before cover its whole life, so the sum caps them.
    const std::uint64_t lost =
        std::min(lost_in(lane), folded->refused + folded->dropped + folded->failed);
    const bool only_lost = lane.trouble.empty() || lane.trouble == "lost_tasks";
    if (lost > 0 || !only_lost) {
      culprits.push_back(
          {.kind = "folded",
           .lane = lane.name,
           .text = fmt::format("Folded lane {} is {}: {}/{} slots, {} waiting, {} lost.",
                               short_name(lane.name),
                               only_lost ? "losing tasks" : short_name(lane.trouble),
                               lane.slots_in_use, lane.limit, lane.pending, lost)});
    }
  }
}

void add_hot_keys(const LaneStatus& lane, std::vector<Culprit>& culprits) {
  if (lane.refused + lane.dropped == 0 && lane.trouble != "full" && lane.trouble != "waiting") {
    return;
  }
  for (const HotKeyStatus& hot : lane.hot_keys) {
    if (hot.share < least_hot_share) {
      continue;
    }
    std::string text = fmt::format("Key {} sends {} of the tasks of {}", key_text(hot.key),
                                   percent_text(hot.share), short_name(lane.name));
    if (const auto held = std::ranges::find(lane.keys, hot.key, &KeyStatus::key);
        held != lane.keys.end()) {
      text += fmt::format(": {} active, {} waiting, {} refused", held->active, held->pending,
                          held->refused);
    }
    culprits.push_back({.kind = "hot_key", .lane = lane.name, .text = text + ".", .key = hot.key});
  }
}

/// The oldest task of each lane, if it is old and yet not stuck.
void add_long_tasks(const ExecutorStatus& status, std::vector<Culprit>& culprits) {
  std::unordered_set<std::string_view> seen;
  for (const TaskStatus& task : status.running) {
    if (seen.insert(task.lane).second && !task.stuck && task.age_seconds > long_task_seconds) {
      culprits.push_back(slow_task(task));
    }
  }
}

}  // namespace

std::vector<Culprit> culprits_in(const ScrapedExecutor& executor) {
  std::vector<Culprit> culprits;
  add_stuck(executor, culprits);
  add_folded(executor, culprits);
  for (const LaneStatus& lane : executor.status.lanes) {
    add_hot_keys(lane, culprits);
  }
  add_long_tasks(executor.status, culprits);
  for (Culprit& culprit : culprits) {
    culprit.executor = executor.name;
  }
  return culprits;
}

}  // namespace bulkhead::cli
