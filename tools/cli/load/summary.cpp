#include "load/summary.hpp"

#include <bulkhead/config.hpp>

#include "load/observe_trace.hpp"
#include "load/records.hpp"
#include "text/format.hpp"

#include <cmath>
#include <numeric>
#include <tuple>

namespace bulkhead::cli {
namespace {

constexpr std::size_t timeline_steps = 50;
constexpr std::size_t timeline_lanes = 8;  // A plot has this many colours.

/// By nearest rank. 0 if there are no values.
double quantile(std::vector<double>& values, double q) {
  if (values.empty()) {
    return 0;
  }
  const auto rank = static_cast<std::ptrdiff_t>(std::ceil(q * static_cast<double>(values.size())));
  std::nth_element(values.begin(), values.begin() + rank - 1, values.end());
  return values[static_cast<std::size_t>(rank - 1)];
}

bool completed(const Record& record) { return record.reason == Reason::none; }
double latency(const Record& record) { return in_seconds(record.end - record.arrival); }

Outcomes outcomes_of(std::string name, const Records& records, Time duration) {
  Outcomes outcomes{.name = std::move(name), .offered = records.size()};
  std::vector<double> latencies;
  double in_time = 0;
  for (const Record* record : records) {
    if (completed(*record)) {
      latencies.push_back(latency(*record));
      in_time += record->end <= duration ? 1 : 0;
    } else if (!record->accepted) {
      ++outcomes.refused;
    } else {
      ++(record->reason == Reason::timed_out ? outcomes.timed_out : outcomes.dropped);
    }
  }
  outcomes.completed = latencies.size();
  outcomes.per_second = in_time / in_seconds(duration);
  outcomes.p50_seconds = quantile(latencies, 0.5);
  outcomes.p99_seconds = quantile(latencies, 0.99);
  return outcomes;
}

Timeline timeline_of(const std::string& lane, const Records& records, Time duration) {
  const Time step = duration / static_cast<Time::rep>(timeline_steps);
  Timeline timeline{.lane = lane, .refusals_per_second = std::vector<double>(timeline_steps)};
  std::vector<std::vector<double>> latencies(timeline_steps);
  StepFunction waiting;
  for (const Record* record : records) {
    const auto at = std::min(static_cast<std::size_t>(record->arrival / step), timeline_steps - 1);
    if (!record->accepted) {
      timeline.refusals_per_second[at] += 1 / in_seconds(step);
      continue;
    }
    waiting.add_span(record->arrival, record->started() ? record->start : record->end);
    if (completed(*record)) {
      latencies[at].push_back(latency(*record));
    }
  }
  for (std::vector<double>& values : latencies) {
    timeline.p99_seconds.push_back(quantile(values, 0.99));
  }
  timeline.queue_depth = waiting.peaks(step, timeline_steps);
  return timeline;
}

/// The name of the lane that the tasks went to, or a count if they went to several.
std::string lanes_taken(const Records& records, const std::vector<LanePlan>& lanes) {
  std::vector<std::uint32_t> taken;
  for (const Record* record : records) {
    if (std::ranges::find(taken, record->lane) == taken.end()) {
      taken.push_back(record->lane);
    }
  }
  return taken.size() == 1 ? lanes[taken.front()].name : std::to_string(taken.size()) + " lanes";
}

}  // namespace

std::vector<std::size_t> worst_rows(const std::vector<Outcomes>& rows, std::size_t limit) {
  std::vector<std::size_t> indices(rows.size());
  std::iota(indices.begin(), indices.end(), 0);
  const auto severity = [&](std::size_t index) {
    return std::tuple(rows[index].offered - rows[index].completed, rows[index].p99_seconds);
  };
  std::ranges::stable_sort(indices, std::greater(), severity);
  indices.resize(std::min(limit, indices.size()));
  std::sort(indices.begin(), indices.end());
  return indices;
}

int thread_count(const Scenario& scenario, const std::vector<LanePlan>& lanes) {
  int threads = scenario.options.shared_workers;
  for (const LanePlan& lane : lanes) {
    threads += lane.size.workers;
  }
  return threads;
}

LoadResult summarize(const Scenario& scenario, const std::vector<LanePlan>& lanes,
                     const Trace& trace) {
  LoadResult result{.title = scenario.title,
                    .configuration = to_toml(scenario.options),
                    .observation = observe(scenario, lanes, trace)};
  for (const Records& records : split_by(trace, &Record::tenant, scenario.tenants.size())) {
    result.tenant_lanes.push_back(lanes_taken(records, lanes));
  }
  add_run(result, own_run, scenario, lanes, trace);
  return result;
}

void add_run(LoadResult& result, std::string_view name, const Scenario& scenario,
             const std::vector<LanePlan>& lanes, const Trace& trace) {
  const Time duration = scenario.duration;
  Run& run = result.runs.emplace_back();
  run.name = name;
  run.threads = thread_count(scenario, lanes);

  Records all;
  std::vector<double> lags;
  for (const Record& record : trace) {
    all.push_back(&record);
    lags.push_back(record.lag_seconds);
    const Time busy = std::min(record.end, duration) - std::min(record.start, duration);
    run.busy_threads += record.started() ? in_seconds(busy) / in_seconds(duration) : 0;
  }
  run.total = outcomes_of("all", all, duration);
  run.generator_lag_p99_seconds = quantile(lags, 0.99);

  for (const Records& records : split_by(trace, &Record::tenant, scenario.tenants.size())) {
    run.tenants.push_back(
        outcomes_of(scenario.tenants[run.tenants.size()].name, records, duration));
  }
  const std::vector<Records> by_lane = split_by(trace, &Record::lane, lanes.size());
  for (const Records& records : by_lane) {
    run.lanes.push_back(outcomes_of(lanes[run.lanes.size()].name, records, duration));
  }
  for (const std::size_t lane : worst_rows(result.runs.front().lanes, timeline_lanes)) {
    run.timelines.push_back(timeline_of(lanes[lane].name, by_lane[lane], duration));
  }
}

}  // namespace bulkhead::cli
