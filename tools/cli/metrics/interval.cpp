#include "metrics/interval.hpp"

#include <bulkhead/prometheus_series.hpp>

#include <algorithm>
#include <span>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

template <class Counter>
void subtract(Counter& value, const Counter& earlier) {
  value = value > earlier ? static_cast<Counter>(value - earlier) : Counter();
}

void subtract_each(std::span<std::uint64_t> values, std::span<const std::uint64_t> earlier) {
  for (std::size_t index = 0; index < std::min(values.size(), earlier.size()); ++index) {
    subtract(values[index], earlier[index]);
  }
}

void subtract_counters(LaneStats& lane, const LaneStats& earlier) {
  for (const series::Scalar& scalar : series::scalars) {
    if (scalar.kind == series::Kind::counter) {
      std::visit([&](auto field) { subtract(lane.*field, earlier.*field); }, scalar.field);
    }
  }
  for (const series::ByReason& outcome : series::by_reason) {
    subtract(lane.*outcome.total, earlier.*outcome.total);
    subtract_each((lane.*outcome.counts).counts, (earlier.*outcome.counts).counts);
  }
  for (const series::Timing& timing : series::timings) {
    subtract((lane.*timing.histogram).sum, (earlier.*timing.histogram).sum);
    subtract_each((lane.*timing.histogram).buckets, (earlier.*timing.histogram).buckets);
  }
}

template <class Named>
std::unordered_map<std::string_view, const Named*> by_name(const std::vector<Named>& all) {
  std::unordered_map<std::string_view, const Named*> index;
  for (const Named& each : all) {
    index.emplace(each.name, &each);
  }
  return index;
}

/// A lane that the earlier page did not list keeps its whole counts.
void subtract_counters(ExecutorStatus& status, const ExecutorStatus& earlier) {
  auto earlier_lanes = by_name(earlier.lanes);
  for (LaneStatus& lane : status.lanes) {
    if (const LaneStatus* before = earlier_lanes[lane.name]) {
      for (const auto field : {&LaneStatus::refused, &LaneStatus::dropped, &LaneStatus::failed}) {
        subtract(lane.*field, before->*field);
      }
    }
  }
}

void subtract_unless_restarted(ScrapedExecutor& executor, const ScrapedExecutor& earlier) {
  auto earlier_lanes = by_name(earlier.lanes);
  const auto continues = [&](const ScrapedLane& lane) {
    const ScrapedLane* before = earlier_lanes[lane.name];
    return before != nullptr && before->accepted <= lane.accepted;
  };
  if (earlier.seconds <= executor.seconds && earlier.lanes.size() == executor.lanes.size() &&
      std::ranges::all_of(executor.lanes, continues)) {
    executor.seconds -= earlier.seconds;
    subtract_counters(executor.status, earlier.status);
    for (ScrapedLane& lane : executor.lanes) {
      subtract_counters(lane, *earlier_lanes[lane.name]);
    }
  }
}

}  // namespace

Scrape since(const Scrape& before, Scrape after) {
  auto earlier_executors = by_name(before);
  for (ScrapedExecutor& executor : after) {
    if (const ScrapedExecutor* earlier = earlier_executors[executor.name]) {
      subtract_unless_restarted(executor, *earlier);
    }
  }
  return after;
}

}  // namespace bulkhead::cli
