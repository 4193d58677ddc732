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

constexpr std::size_t most_timelines = 8;  // A plot has this many colours.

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

/// A task that missed its deadline has not completed, so only the goal is left to check.
bool is_goodput(const Record& record, const Scenario& scenario) {
  return completed(record) && record.end <= scenario.duration &&
         record.end - record.arrival <=
             scenario.tenants[record.tenant].latency_goal.value_or(Time::max());
}

std::vector<Refusals> listed(const ReasonCounts& refused) {
  std::vector<Refusals> list;
  for (std::size_t index = 0; index < reason_count; ++index) {
    if (const auto reason = static_cast<Reason>(index); refused[reason] != 0) {
      list.push_back({std::string(to_string(reason)), refused[reason]});
    }
  }
  return list;
}

Outcomes outcomes_of(std::string name, const Records& records, const Scenario& scenario) {
  const Time duration = scenario.duration;
  Outcomes outcomes{.name = std::move(name), .offered = records.size()};
  std::vector<double> latencies;
  double in_time = 0;
  double good = 0;
  ReasonCounts refused;
  for (const Record* record : records) {
    if (completed(*record)) {
      latencies.push_back(latency(*record));
      in_time += record->end <= duration ? 1 : 0;
      good += is_goodput(*record, scenario) ? 1 : 0;
    } else if (!record->accepted) {
      ++outcomes.refused;
      ++refused[record->reason];
    } else {
      ++(record->reason == Reason::timed_out ? outcomes.timed_out : outcomes.dropped);
    }
  }
  outcomes.completed = latencies.size();
  outcomes.per_second = in_time / in_seconds(duration);
  outcomes.goodput_per_second = good / in_seconds(duration);
  outcomes.refused_by = listed(refused);
  outcomes.p50_seconds = quantile(latencies, 0.5);
  outcomes.p99_seconds = quantile(latencies, 0.99);
  return outcomes;
}

Timeline timeline_of(const std::string& name, const Records& records, const Scenario& scenario) {
  const Time step = scenario.duration / static_cast<Time::rep>(timeline_steps);
  const auto step_of = [step](Time time) {
    return std::min(static_cast<std::size_t>(time / step), timeline_steps - 1);
  };
  Timeline timeline{.lane = name,
                    .refusals_per_second = std::vector<double>(timeline_steps),
                    .goodput_per_second = std::vector<double>(timeline_steps)};
  std::vector<std::vector<double>> latencies(timeline_steps);
  StepFunction waiting;
  for (const Record* record : records) {
    const std::size_t at = step_of(record->arrival);
    if (!record->accepted) {
      timeline.refusals_per_second[at] += 1 / in_seconds(step);
      continue;
    }
    waiting.add_span(record->arrival, record->started() ? record->start : record->end);
    if (completed(*record)) {
      latencies[at].push_back(latency(*record));
    }
    if (is_goodput(*record, scenario)) {
      timeline.goodput_per_second[step_of(record->end)] += 1 / in_seconds(step);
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

std::string_view own_run_name(const std::vector<LanePlan>& lanes) {
  return std::ranges::all_of(lanes, &LanePlan::is_fair) ? "fair lanes" : "lanes";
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
  const bool has_labels = std::ranges::any_of(
      scenario.tenants, [](const Tenant& tenant) { return !tenant.label.empty(); });
  for (const Tenant& tenant : scenario.tenants) {
    result.has_goals = result.has_goals || tenant.latency_goal || tenant.deadline;
    if (has_labels) {
      result.tenant_labels.push_back(tenant.label);
    }
  }
  return result;
}

void add_run(LoadResult& result, std::string_view name, const Scenario& scenario,
             const std::vector<LanePlan>& lanes, const Trace& trace, const LimitHistory& limits) {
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
  run.total = outcomes_of("all", all, scenario);
  run.generator_lag_p99_seconds = quantile(lags, 0.99);

  const std::vector<Records> by_tenant = split_by(trace, &Record::tenant, scenario.tenants.size());
  for (const Records& records : by_tenant) {
    run.tenants.push_back(
        outcomes_of(scenario.tenants[run.tenants.size()].name, records, scenario));
  }
  const std::vector<Records> by_lane = split_by(trace, &Record::lane, lanes.size());
  for (const Records& records : by_lane) {
    run.lanes.push_back(outcomes_of(lanes[run.lanes.size()].name, records, scenario));
  }
  for (const std::size_t lane : worst_rows(result.runs.front().lanes, most_timelines)) {
    run.timelines.push_back(timeline_of(lanes[lane].name, by_lane[lane], scenario));
    if (!limits.empty()) {
      run.timelines.back().limit = limits[lane];
    }
  }
  if (result.runs.size() == 1) {  // The run that the advisor observes.
    for (std::size_t lane = 0; lane < limits.size(); ++lane) {
      result.observation.lanes.at(lane).limit = static_cast<int>(limits[lane].back());
    }
  }
  for (const std::size_t tenant : worst_rows(result.runs.front().tenants, most_timelines)) {
    run.tenant_timelines.push_back(
        timeline_of(scenario.tenants[tenant].name, by_tenant[tenant], scenario));
  }
}

}  // namespace bulkhead::cli
