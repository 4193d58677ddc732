#include <bulkhead/prometheus.hpp>
#include <bulkhead/prometheus_series.hpp>

#include "prometheus/labels.hpp"
#include "prometheus/stuck.hpp"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <unordered_set>

namespace bulkhead {
namespace {

using ::prometheus::ClientMetric;
using ::prometheus::MetricFamily;
using ::prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

/// The lanes behind one set of series: a single lane, or all the folded ones.
struct Row {
  Labels labels;
  std::vector<const LaneStats*> lanes;
  std::size_t partitions = 0;
};

/// Whether the lane at `index` is among the first `max_lanes`, counting the smaller group first.
bool is_within_limit(const Stats& executor, std::size_t index, std::size_t max_lanes) {
  const std::size_t named = executor.lanes.size() - executor.partitions;
  if (executor.partitions <= named) {
    return index < max_lanes;
  }
  return (index < executor.partitions ? named + index : index - executor.partitions) < max_lanes;
}

/// Appends the executor's rows, and returns the lanes that it folded.
std::vector<const LaneStats*> add_rows(const Stats& executor, const ExportOptions& options,
                                       std::vector<Row>& rows) {
  const std::unordered_set<std::string_view> keep(options.keep.begin(), options.keep.end());
  const ClientMetric::Label owner{"executor", series::label_for(executor.name)};
  Row folded{{owner, {"lane", std::string(series::folded_lane)}}, {}};
  for (std::size_t index = 0; index < executor.lanes.size(); ++index) {
    const LaneStats& lane = executor.lanes[index];
    Row* row = &folded;
    if (is_within_limit(executor, index, options.max_lanes) || keep.contains(lane.name)) {
      row = &rows.emplace_back(Row{{owner, {"lane", series::label_for(lane.name)}}, {}});
    }
    row->lanes.push_back(&lane);
    row->partitions += index < executor.partitions ? 1 : 0;
  }
  if (!folded.lanes.empty()) {
    rows.push_back(folded);
  }
  return folded.lanes;
}

template <class Number>
double as_double(Number value) {
  if constexpr (std::is_arithmetic_v<Number>) {
    return static_cast<double>(value);
  } else {
    return std::chrono::duration<double>(value).count();
  }
}

MetricFamily family(std::string_view name, MetricType type, std::string_view help) {
  return {std::string(name), std::string(help), type, {}};
}

void add_sample(MetricFamily& family, Labels labels, double value) {
  ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  (family.type == MetricType::Counter ? metric.counter.value : metric.gauge.value) = value;
}

MetricFamily collect(const series::Scalar& scalar, const std::vector<Row>& rows) {
  const bool counts = scalar.kind == series::Kind::counter;
  MetricFamily result =
      family(scalar.name, counts ? MetricType::Counter : MetricType::Gauge, scalar.help);
  for (const Row& row : rows) {
    double total = 0;
    for (const LaneStats* lane : row.lanes) {
      const double value =
          std::visit([&](auto field) { return as_double(lane->*field); }, scalar.field);
      total = scalar.kind == series::Kind::gauge_max ? std::max(total, value) : total + value;
    }
    add_sample(result, row.labels, total);
  }
  return result;
}

MetricFamily collect(const series::ByReason& outcome, const std::vector<Row>& rows) {
  MetricFamily result = family(outcome.name, MetricType::Counter, outcome.help);
  for (const Row& row : rows) {
    for (std::size_t index = 0; index < reason_count; ++index) {
      const auto reason = static_cast<Reason>(index);
      std::uint64_t total = 0;
      for (const LaneStats* lane : row.lanes) {
        total += (lane->*outcome.counts)[reason];
      }
      if (total != 0 || std::ranges::count(outcome.reasons, reason) != 0) {
        Labels labels = row.labels;
        labels.push_back({"reason", std::string(to_string(reason))});
        add_sample(result, std::move(labels), as_double(total));
      }
    }
  }
  return result;
}

/// Keeps one bound for each doubling, since every bucket is a series.
ClientMetric::Histogram coarsen(const Histogram& fine) {
  ClientMetric::Histogram coarse;
  coarse.sample_sum = fine.sum.count();
  for (std::size_t bucket = 0; bucket < Histogram::bucket_count; ++bucket) {
    coarse.sample_count += bucket < fine.buckets.size() ? fine.buckets[bucket] : 0;
    if (bucket % Histogram::buckets_per_doubling == 0) {
      coarse.bucket.push_back({coarse.sample_count, as_double(Histogram::upper_bound(bucket))});
    }
  }
  coarse.bucket.push_back({coarse.sample_count, std::numeric_limits<double>::infinity()});
  return coarse;
}

MetricFamily collect(const series::Timing& timing, const std::vector<Row>& rows) {
  MetricFamily result = family(timing.name, MetricType::Histogram, timing.help);
  for (const Row& row : rows) {
    Histogram total;
    for (const LaneStats* lane : row.lanes) {
      total += lane->*timing.histogram;
    }
    ClientMetric& metric = result.metric.emplace_back();
    metric.label = row.labels;
    metric.histogram = coarsen(total);
  }
  return result;
}

using Folded = std::vector<const LaneStats*>;

/// The lane's index is the value. As a label, it would start a new series whenever it changed.
double slowest_of(const Stats& executor, const Folded& folded) {
  const auto slowest = std::ranges::max_element(folded, {}, &LaneStats::oldest_waiting);
  const bool waits = slowest != folded.end() && (*slowest)->oldest_waiting.count() > 0;
  return waits ? as_double(*slowest - executor.lanes.data()) : -1;
}

struct ExecutorSeries {
  std::string_view name;
  MetricType type;
  double (*value)(const Stats&, const Folded&);
  std::string_view help;
};

template <auto Field>
double field_of(const Stats& executor, const Folded& /*folded*/) {
  return as_double(executor.*Field);
}

constexpr std::array executor_series{
    ExecutorSeries{series::bad_routes, MetricType::Counter, field_of<&Stats::bad_routes>,
                   "Tasks refused because no lane takes their key. Any rise is a routing fault."},
    ExecutorSeries{"bulkhead_executor_lanes", MetricType::Gauge,
                   [](const Stats& stats, const Folded&) { return as_double(stats.lanes.size()); },
                   "How many lanes the executor has, partitions and folded lanes included."},
    ExecutorSeries{series::partitions, MetricType::Gauge, field_of<&Stats::partitions>,
                   "How many of its lanes hashed keys are spread over."},
    ExecutorSeries{series::shared_workers, MetricType::Gauge, field_of<&Stats::shared_workers>,
                   "Threads lent to lanes. Compare with the summed rate of borrowed seconds."},
    ExecutorSeries{series::shared_workers_stuck, MetricType::Gauge,
                   [](const Stats& stats, const Folded&) {
                     return as_double(series::are_shared_workers_stuck(stats));
                   },
                   "1 while stuck tasks hold every shared worker, so that no lane can borrow one."},
    ExecutorSeries{series::uptime, MetricType::Gauge, field_of<&Stats::uptime>,
                   "The time since the executor was built, which its counters cover."},
    ExecutorSeries{"bulkhead_executor_folded_lanes", MetricType::Gauge,
                   [](const Stats&, const Folded& folded) { return as_double(folded.size()); },
                   "How many lanes have no series of their own and share the lane (other)."},
    ExecutorSeries{"bulkhead_executor_slowest_folded_lane", MetricType::Gauge, slowest_of,
                   "The index of the folded lane with the oldest waiting task, or -1 for none."},
};

std::vector<MetricFamily> collect(const std::vector<Stats>& executors,
                                  const ExportOptions& options) {
  std::vector<MetricFamily> families;
  families.reserve(executor_series.size());
  for (const ExecutorSeries& each : executor_series) {
    families.push_back(family(each.name, each.type, each.help));
  }
  std::vector<Row> rows;
  for (const Stats& executor : executors) {
    const Folded folded = add_rows(executor, options, rows);
    for (std::size_t i = 0; i < executor_series.size(); ++i) {
      add_sample(families[i], {{"executor", series::label_for(executor.name)}},
                 executor_series.at(i).value(executor, folded));
    }
  }

  families.push_back(family(series::is_partition, MetricType::Gauge,
                            "1 if hashed keys reach the lane, and 0 for a named lane."));
  for (const Row& row : rows) {
    add_sample(families.back(), row.labels, as_double(row.partitions));
  }
  families.push_back(family(series::stuck, MetricType::Gauge,
                            "1 while a task has run for over 3 s and over twice the lane's p99."));
  for (const Row& row : rows) {
    const auto is_stuck = [](const LaneStats* lane) { return series::is_stuck(*lane); };
    add_sample(families.back(), row.labels, as_double(std::ranges::count_if(row.lanes, is_stuck)));
  }
  const auto add_all = [&](const auto& table) {
    for (const auto& each : table) {
      families.push_back(collect(each, rows));
    }
  };
  add_all(series::scalars);
  add_all(series::by_reason);
  add_all(series::timings);
  return families;
}

}  // namespace

std::vector<MetricFamily> PrometheusCollectable::Collect() const {
  return collect(all_stats(), options_);
}

std::string prometheus_text(const std::vector<Stats>& executors, const ExportOptions& options) {
  return ::prometheus::TextSerializer().Serialize(collect(executors, options));
}

std::string prometheus_text(const ExportOptions& options) {
  return prometheus_text(all_stats(), options);
}

}  // namespace bulkhead
