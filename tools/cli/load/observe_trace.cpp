#include "load/observe_trace.hpp"

#include "load/records.hpp"
#include "text/format.hpp"

#include <map>
#include <queue>
#include <string_view>

namespace bulkhead::cli {
namespace {

/// How long a task runs, as measured or, if it never finished, as planned.
Time run_time(const Record& record, const Tenant& tenant) {
  return std::max(record.started() ? record.end - record.start : Time(0),
                  tenant.cpu + tenant.block);
}

Traffic traffic_of(const Records& records, const Scenario& scenario, const LanePlan& lane) {
  Traffic traffic{.tasks = static_cast<double>(records.size())};
  double run = 0;
  double slot_time = 0;
  Time longest_wait{};
  for (const Record* record : records) {
    const Tenant& tenant = scenario.tenants[record->tenant];
    const double seconds = in_seconds(run_time(*record, tenant));
    run += seconds;
    slot_time += seconds * tenant.weight;
    traffic.cpu_seconds += in_seconds(tenant.cpu) / traffic.tasks;
    traffic.heaviest_weight = std::max(traffic.heaviest_weight, tenant.weight);
    const Time max_wait = tenant.max_wait.value_or(lane.max_wait.value_or(Time::max()));
    longest_wait =
        std::max(longest_wait, std::min(max_wait, tenant.deadline.value_or(Time::max())));
  }
  traffic.run_seconds = ratio(run, traffic.tasks);
  traffic.weight = std::max(1.0, ratio(slot_time, run));
  traffic.max_wait_seconds = longest_wait == Time::max() ? 0 : in_seconds(longest_wait);
  return traffic;
}

/// Replays the arrivals on the lane's slots with no limit on its queue.
double peak_backlog(const Records& records, const Scenario& scenario, int slots) {
  using Release = std::pair<Time, int>;
  std::priority_queue<Release, std::vector<Release>, std::greater<>> running;
  StepFunction waiting;
  Time start{};
  int free = slots;
  for (const Record* record : records) {
    const Tenant& tenant = scenario.tenants[record->tenant];
    const int weight = std::min(tenant.weight, slots);
    start = std::max(start, record->arrival);
    for (; free < weight; running.pop()) {
      start = std::max(start, running.top().first);
      free += running.top().second;
    }
    free -= weight;
    // A task that starts after the last arrival cannot change the peak. The cap prevents overflow.
    running.emplace(std::min(start + run_time(*record, tenant), scenario.duration), weight);
    waiting.add_span(record->arrival, start);
  }
  return waiting.peak();
}

/// Over the tasks that started.
double mean_wait_seconds(const Records& records) {
  double waited = 0;
  double started = 0;
  for (const Record* record : records) {
    waited += record->started() ? in_seconds(record->start - record->arrival) : 0;
    started += record->started() ? 1 : 0;
  }
  return ratio(waited, started);
}

/// The planned mean, or 0 if no task calls a dependency: only a dependency congests.
double usual_run_seconds(const Records& records, const Scenario& scenario) {
  double planned = 0;
  bool calls_dependency = false;
  for (const Record* record : records) {
    const Tenant& tenant = scenario.tenants[record->tenant];
    planned += in_seconds(tenant.cpu + tenant.block);
    calls_dependency = calls_dependency || tenant.dependency.has_value();
  }
  return calls_dependency ? planned / static_cast<double>(records.size()) : 0;
}

LaneLoad load_of(const Records& records, const Scenario& scenario, const LanePlan& lane) {
  LaneLoad load{.name = lane.name,
                .is_partition = lane.is_partition,
                .size = lane.size,
                .traffic = traffic_of(records, scenario, lane),
                .peak_backlog = peak_backlog(records, scenario, lane.size.max_concurrency),
                .is_fair = lane.is_fair,
                .has_target_wait = lane.has_target_wait,
                .is_adaptive = lane.is_adaptive,
                .wait_seconds = mean_wait_seconds(records),
                .usual_run_seconds = usual_run_seconds(records, scenario)};
  StepFunction slots;
  std::map<std::string_view, Records> by_key;
  for (const Record* record : records) {
    by_key[scenario.tenants[record->tenant].key].push_back(record);
    const Reason reason = record->reason;
    load.refused += reason == Reason::queue_full || reason == Reason::overloaded ? 1 : 0;
    load.key_refused += reason == Reason::key_full ? 1 : 0;
    load.expired += reason == Reason::expired ? 1 : 0;
    load.too_heavy += reason == Reason::bad_weight ? 1 : 0;
    if (record->started()) {
      slots.add_span(record->start, record->end, scenario.tenants[record->tenant].weight);
    }
  }
  load.peak_slots = slots.peak();
  for (const auto& [key, own] : by_key) {
    const Traffic traffic = traffic_of(own, scenario, lane);
    if (traffic.slot_seconds() > load.hot_key_traffic.slot_seconds()) {
      load.hot_key = key;
      load.hot_key_traffic = traffic;
    }
  }
  return load;
}

}  // namespace

Observation observe(const Scenario& scenario, const std::vector<LanePlan>& lanes,
                    const Trace& trace) {
  Observation observation{.executor = scenario.options.name,
                          .seconds = in_seconds(scenario.duration),
                          .shared_workers = scenario.options.shared_workers};
  for (const Records& records : split_by(trace, &Record::lane, lanes.size())) {
    const LanePlan& lane = lanes[observation.lanes.size()];
    observation.partitions += lane.is_partition ? 1 : 0;
    observation.lanes.push_back(load_of(records, scenario, lane));
  }
  return observation;
}

}  // namespace bulkhead::cli
