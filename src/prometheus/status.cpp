#include <bulkhead/detail/live_executors.hpp>
#include <bulkhead/status.hpp>

#include "prometheus/labels.hpp"
#include "prometheus/stuck.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>
#include <unordered_map>

namespace bulkhead {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_listed_lanes = 64;
constexpr std::size_t most_listed_tasks = 256;
/// So that a wide lane that hangs does not hide the tasks of the others.
constexpr std::size_t most_listed_tasks_of_a_lane = 16;

/// From best to worst.
enum class Trouble : std::uint8_t { none, lost_tasks, closed, paused, waiting, full, stuck };
constexpr std::array trouble_names{"",        "lost_tasks", "closed", "paused",
                                   "waiting", "full",       "stuck"};

std::uint64_t lost_by(const LaneStats& lane) { return lane.refused + lane.dropped + lane.failed; }

Trouble trouble_of(const LaneStats& lane) {
  if (series::is_stuck(lane)) {
    return Trouble::stuck;
  }
  if (lane.closed || lane.paused) {
    return lane.closed ? Trouble::closed : Trouble::paused;
  }
  if (lane.slots_in_use >= lane.limit &&
      lane.pending >= static_cast<std::uint64_t>(lane.queue_capacity)) {
    return Trouble::full;
  }
  if (lane.oldest_waiting > std::chrono::seconds(1)) {
    return Trouble::waiting;
  }
  return lost_by(lane) > 0 ? Trouble::lost_tasks : Trouble::none;
}

/// The indices of the lanes to list, worst first. The counters cover the executor's whole life, so
/// among lanes that lost tasks, those that are busy now go first.
std::vector<std::size_t> worst_lanes(const std::vector<LaneStats>& lanes) {
  const auto severity = [](const LaneStats& lane) {
    return std::tuple(trouble_of(lane), lane.active + lane.pending > 0, lane.peak_active > 0,
                      lost_by(lane), lane.oldest_waiting);
  };
  std::vector<decltype(severity(lanes.front()))> severities;
  std::vector<std::size_t> indices;
  for (const LaneStats& lane : lanes) {
    indices.push_back(severities.size());
    severities.push_back(severity(lane));
  }
  std::ranges::stable_sort(indices, std::greater{},
                           [&](std::size_t index) { return severities[index]; });
  indices.resize(std::min(indices.size(), most_listed_lanes));
  return indices;
}

double seconds_of(std::chrono::duration<double> time) { return time.count(); }

Json describe_lane(const LaneStats& stats, const Lane& lane) {
  Json keys = Json::array();
  for (const KeyStats& key : lane.keys()) {
    keys.push_back({{"key", series::as_text(key.key)},
                    {"active", key.active},
                    {"pending", key.pending},
                    {"refused", key.refused}});
  }
  Json hot_keys = Json::array();
  for (const HotKey& key : lane.hot_keys()) {
    hot_keys.push_back(
        {{"key", series::as_text(key.key)}, {"count", key.count}, {"share", key.share}});
  }
  return {{"name", series::label_for(stats.name)},
          {"trouble", trouble_names.at(static_cast<std::size_t>(trouble_of(stats)))},
          {"fair", stats.fair},
          {"slots_in_use", stats.slots_in_use},
          {"limit", stats.limit},
          {"pending", stats.pending},
          {"queue_capacity", stats.queue_capacity},
          {"borrowed_workers", stats.borrowed_workers},
          {"completed", stats.completed},
          {"refused", stats.refused},
          {"dropped", stats.dropped},
          {"failed", stats.failed},
          {"oldest_waiting_seconds", seconds_of(stats.oldest_waiting)},
          {"oldest_running_seconds", seconds_of(stats.oldest_running)},
          {"keys", std::move(keys)},
          {"hot_keys", std::move(hot_keys)}};
}

Json describe_running(const detail::LiveExecutor& executor) {
  struct OfLane {
    const LaneStats* stats = nullptr;
    std::size_t listed = 0;
  };
  std::unordered_map<std::string_view, OfLane> lanes;
  for (const LaneStats& lane : executor.stats.lanes) {
    lanes[lane.name].stats = &lane;
  }
  Json tasks = Json::array();
  for (const RunningTask& task : executor.running) {
    OfLane& lane = lanes.at(task.lane);
    if (tasks.size() < most_listed_tasks && ++lane.listed <= most_listed_tasks_of_a_lane) {
      tasks.push_back({{"lane", series::label_for(task.lane)},
                       {"key", series::as_text(task.key)},
                       {"label", series::as_text(task.label)},
                       {"age_seconds", seconds_of(task.age)},
                       {"thread", task.thread_id},
                       {"in_callback", task.in_callback},
                       {"stuck", task.age > series::stuck_after(*lane.stats)}});
    }
  }
  return tasks;
}

Json describe_executor(const detail::LiveExecutor& executor) {
  const Stats& stats = executor.stats;
  Json lanes = Json::array();
  for (const std::size_t index : worst_lanes(stats.lanes)) {
    lanes.push_back(describe_lane(stats.lanes[index], executor.lanes[index]));
  }
  return {{"name", series::label_for(stats.name)},
          {"shared_workers", stats.shared_workers},
          {"shared_workers_stuck", series::are_shared_workers_stuck(stats)},
          {"lane_count", stats.lanes.size()},
          {"lanes", std::move(lanes)},
          {"running_count", executor.running.size()},
          {"running", describe_running(executor)}};
}

}  // namespace

std::string status_json() {
  Json executors = Json::array();
  for (const detail::LiveExecutor& executor : detail::live_executors()) {
    executors.push_back(describe_executor(executor));
  }
  return Json{{"executors", std::move(executors)}}.dump(-1, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace bulkhead
