#include "top/view.hpp"

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace bulkhead::cli {
namespace {

/// From best to worst.
constexpr std::array<std::string_view, 10> states{"idle",    "ok",      "queueing", "paused",
                                                  "closed",  "failing", "dropping", "refusing",
                                                  "starved", "stuck"};

std::string_view state_of(const ScrapedLane& lane, const ScrapedExecutor& executor) {
  if (lane.stuck > 0) {
    return "stuck";
  }
  if (lane.closed || lane.paused) {
    return lane.closed ? "closed" : "paused";
  }
  if (executor.shared_workers_stuck && lane.slots_in_use > lane.workers &&
      lane.oldest_waiting.count() > 0) {
    return "starved";
  }
  if (lane.refused + lane.dropped > 0) {
    return lane.refused >= lane.dropped ? "refusing" : "dropping";
  }
  if (lane.failed > 0) {
    return "failing";
  }
  if (lane.pending > 0) {
    return "queueing";
  }
  return lane.completed + lane.active > 0 ? "ok" : "idle";
}

auto severity(const LaneView& lane) {
  return std::tuple(std::ranges::find(states, lane.state),
                    lane.refused_per_second + lane.dropped_per_second + lane.failed_per_second,
                    std::max(lane.wait_p99_seconds, lane.oldest_waiting_seconds),
                    lane.completed_per_second);
}

}  // namespace

std::vector<LaneView> view_of(const Scrape& scrape) {
  std::vector<LaneView> views;
  for (const ScrapedExecutor& executor : scrape) {
    const auto rate = [&](std::uint64_t count) {
      return ratio(static_cast<double>(count), executor.seconds);
    };
    for (const ScrapedLane& lane : executor.lanes) {
      views.push_back({executor.name, lane.name, std::string(state_of(lane, executor)),
                       lane.slots_in_use, lane.max_concurrency, lane.pending, lane.queue_capacity,
                       rate(lane.completed), rate(lane.refused), rate(lane.dropped),
                       rate(lane.failed), in_seconds(lane.queue_wait.quantile(0.99)),
                       in_seconds(lane.run_time.quantile(0.99)), in_seconds(lane.oldest_waiting),
                       lane.hottest_key_share,
                       lane.min_concurrency > 0 ? lane.limit : lane.max_concurrency});
    }
  }
  std::ranges::stable_sort(views, std::greater(), severity);
  return views;
}

Table view_table(const std::vector<LaneView>& lanes) {
  const bool several = std::ranges::any_of(
      lanes, [&](const LaneView& lane) { return lane.executor != lanes.front().executor; });
  Table table{{{"lane", true}, {"state", true}}};
  for (const char* heading : {"slots", "queue", "done/s", "refused/s", "wait p99", "hot key",
                              "run p99", "dropped/s", "failed/s", "oldest"}) {
    table.columns.push_back({heading});
  }
  const auto time_or_dash = [](double seconds) { return seconds > 0 ? time_text(seconds) : "-"; };
  for (const LaneView& lane : lanes) {
    table.rows.push_back({(several ? short_name(lane.executor) + "/" : "") + short_name(lane.lane),
                          lane.state, fmt::format("{}/{}", lane.slots_in_use, lane.limit),
                          fmt::format("{}/{}", lane.pending, lane.queue_capacity),
                          number_text(lane.completed_per_second),
                          number_text(lane.refused_per_second), time_or_dash(lane.wait_p99_seconds),
                          percent_text(lane.hottest_key_share), time_or_dash(lane.run_p99_seconds),
                          number_text(lane.dropped_per_second), number_text(lane.failed_per_second),
                          time_or_dash(lane.oldest_waiting_seconds)});
  }
  return table;
}

}  // namespace bulkhead::cli
