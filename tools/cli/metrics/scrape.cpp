#include "metrics/scrape.hpp"

#include <bulkhead/prometheus_series.hpp>

#include "io/input.hpp"
#include "metrics/buckets.hpp"
#include "metrics/exposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <climits>
#include <functional>
#include <map>
#include <stdexcept>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

/// A lane takes 1.5 KB of memory from its first line on, however short that line is.
constexpr std::size_t max_scraped_lanes = 70'000;

double checked_value(const Sample& sample, double most = max_input_number) {
  const std::optional<double> value = in_range(sample.value, most);
  if (!value) {
    throw MalformedMetrics(
        fmt::format("{} must be from 0 to {}, not {}", sample.name, most, sample.value));
  }
  return *value;
}

std::uint64_t checked_count(const Sample& sample) {
  return static_cast<std::uint64_t>(checked_value(sample));
}

template <class Field>
void assign(Field& field, const Sample& sample) {
  if constexpr (std::is_same_v<Field, std::chrono::nanoseconds>) {
    constexpr double max_seconds = 9e9;  // 285 years, which still fit in nanoseconds.
    const std::chrono::duration<double> seconds(std::min(checked_value(sample), max_seconds));
    field = std::chrono::round<Field>(seconds);
  } else {
    field = static_cast<Field>(
        checked_value(sample, std::is_same_v<Field, int> ? INT_MAX : max_input_number));
  }
}

/// The series that belong to a lane or to an executor, by name. `Target` collects their samples,
/// and has a bit in `seen` for each series.
template <class Target>
class SeriesTable {
 public:
  using Read = std::function<void(Target&, Sample&)>;
  enum class Samples : std::uint8_t { one, one_or_none, one_or_more };

  void add(std::string name, Samples samples, Read read) {
    indices_.emplace(name, entries_.size());
    entries_.push_back({std::move(name), samples, std::move(read)});
  }

  [[nodiscard]] bool contains(std::string_view name) const { return indices_.contains(name); }

  void read(Target& target, Sample& sample) const {
    const std::size_t index = indices_.find(sample.name)->second;
    if (target.seen.test(index) && entries_[index].samples != Samples::one_or_more) {
      throw MalformedMetrics("the series is there twice");
    }
    target.seen.set(index);
    entries_[index].read(target, sample);
  }

  void check_complete(const Target& target) const {
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (!target.seen.test(index) && entries_[index].samples != Samples::one_or_none) {
        throw MalformedMetrics(entries_[index].name +
                               " is missing, so the metrics are cut short or filtered");
      }
    }
  }

 private:
  struct Entry {
    std::string name;
    Samples samples;
    Read read;
  };

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> indices_;
};

struct PartialExecutor {
  ScrapedExecutor values{};
  std::bitset<4> seen{};
};

struct PartialLane {
  std::size_t executor = 0;
  ScrapedLane values{};
  std::bitset<2 + series::scalars.size() + series::by_reason.size() + 2 * series::timings.size()>
      seen{};
  std::array<std::bitset<reason_count>, series::by_reason.size()> seen_reasons{};
  std::array<ExportedBuckets, series::timings.size()> buckets{};
};

/// A reason that only a newer server knows counts towards the total alone.
void read_reason(PartialLane& lane, std::size_t outcome_index, Sample& sample) {
  const series::ByReason& outcome = series::by_reason.at(outcome_index);
  std::uint64_t& total = lane.values.*outcome.total;
  const std::uint64_t count = checked_count(sample);
  total += count;
  if (!in_range(static_cast<double>(total))) {
    throw MalformedMetrics(
        fmt::format("{} adds up to more than {}", sample.name, max_input_number));
  }
  for (std::size_t index = 0; index < reason_count; ++index) {
    if (to_string(static_cast<Reason>(index)) == sample.labels["reason"]) {
      if (lane.seen_reasons.at(outcome_index).test(index)) {
        throw MalformedMetrics("the series is there twice");
      }
      lane.seen_reasons.at(outcome_index).set(index);
      (lane.values.*outcome.counts).counts.at(index) = count;
    }
  }
}

SeriesTable<PartialExecutor> executor_series() {
  using Samples = SeriesTable<PartialExecutor>::Samples;
  SeriesTable<PartialExecutor> table;
  const auto add = [&](std::string_view name, auto field, Samples samples = Samples::one) {
    table.add(std::string(name), samples, [field](PartialExecutor& executor, Sample& sample) {
      assign(executor.values.*field, sample);
    });
  };
  add(series::uptime, &ScrapedExecutor::seconds);
  add(series::partitions, &ScrapedExecutor::partitions);
  add(series::shared_workers, &ScrapedExecutor::shared_workers);
  add(series::shared_workers_stuck, &ScrapedExecutor::shared_workers_stuck, Samples::one_or_none);
  return table;
}

SeriesTable<PartialLane> lane_series() {
  using Samples = SeriesTable<PartialLane>::Samples;
  SeriesTable<PartialLane> table;
  table.add(std::string(series::is_partition), Samples::one,
            [](PartialLane& lane, Sample& sample) { assign(lane.values.partitions, sample); });
  table.add(std::string(series::stuck), Samples::one_or_none,
            [](PartialLane& lane, Sample& sample) { assign(lane.values.stuck, sample); });
  for (const series::Scalar& scalar : series::scalars) {
    table.add(std::string(scalar.name), scalar.required ? Samples::one : Samples::one_or_none,
              [&scalar](PartialLane& lane, Sample& sample) {
                std::visit([&](auto field) { assign(lane.values.*field, sample); }, scalar.field);
              });
  }
  for (std::size_t index = 0; index < series::by_reason.size(); ++index) {
    table.add(std::string(series::by_reason.at(index).name), Samples::one_or_more,
              [index](PartialLane& lane, Sample& sample) { read_reason(lane, index, sample); });
  }
  for (std::size_t index = 0; index < series::timings.size(); ++index) {
    const series::Timing& timing = series::timings.at(index);
    table.add(std::string(timing.name) + "_sum", Samples::one,
              [&timing](PartialLane& lane, Sample& sample) {
                assign((lane.values.*timing.histogram).sum, sample);
              });
    table.add(std::string(timing.name) + "_bucket", Samples::one_or_more,
              [index](PartialLane& lane, Sample& sample) {
                lane.buckets.at(index).add(sample.labels["le"], checked_count(sample));
              });
  }
  return table;
}

/// Runs `step`, and puts what `context` returns in front of its error.
template <class Step, class Context>
void with_context(const Step& step, const Context& context) {
  try {
    step();
  } catch (const MalformedMetrics& error) {
    throw MalformedMetrics(fmt::format("{}: {}", context(), error.what()));
  }
}

class ScrapeBuilder {
 public:
  void add_line(std::string_view line) {
    const std::string_view name = sample_name(line);
    const bool of_lane = lane_series_.contains(name);
    if (!of_lane && !executor_series_.contains(name)) {
      return;
    }
    Sample sample = parse_sample(line);
    if (!sample.labels.contains("executor") || (of_lane && !sample.labels.contains("lane"))) {
      return;  // A series of the host program's that has the same name.
    }
    const std::size_t executor = find_or_add_executor(sample.labels["executor"]);
    if (of_lane) {
      lane_series_.read(find_or_add_lane(executor, sample.labels["lane"]), sample);
    } else {
      executor_series_.read(executors_[executor], sample);
    }
    if (std::max(lanes_.size(), executors_.size()) > max_scraped_lanes) {
      throw MalformedMetrics("more lanes than the limit of 70,000");
    }
  }

  Scrape finish() && {
    if (executors_.empty()) {
      throw MalformedMetrics("there are no bulkhead metrics in it");
    }
    for (PartialLane& lane : lanes_) {
      ScrapedExecutor& executor = executors_[lane.executor].values;
      with_context([&] { finish_lane(lane); },
                   [&] { return fmt::format("lane {} of {}", lane.values.name, executor.name); });
      executor.lanes.push_back(std::move(lane.values));
    }
    Scrape scrape;
    for (PartialExecutor& executor : executors_) {
      with_context([&] { check_executor(executor); },
                   [&] { return "executor " + executor.values.name; });
      scrape.push_back(std::move(executor.values));
    }
    return scrape;
  }

 private:
  std::size_t find_or_add_executor(const std::string& name) {
    const auto [entry, is_new] = executor_indices_.try_emplace(name, executors_.size());
    if (is_new) {
      executors_.emplace_back().values.name = name;
    }
    return entry->second;
  }

  PartialLane& find_or_add_lane(std::size_t executor, const std::string& name) {
    const auto [entry, is_new] = lane_indices_.try_emplace({executor, name}, lanes_.size());
    if (is_new) {
      lanes_.push_back({.executor = executor});
      lanes_.back().values.name = name;
    }
    return lanes_[entry->second];
  }

  void finish_lane(PartialLane& lane) const {
    lane_series_.check_complete(lane);
    for (std::size_t index = 0; index < series::timings.size(); ++index) {
      const series::Timing& timing = series::timings.at(index);
      with_context(
          [&] { (lane.values.*timing.histogram).buckets = lane.buckets.at(index).fine_buckets(); },
          [&] { return timing.name; });
    }
  }

  void check_executor(const PartialExecutor& executor) const {
    executor_series_.check_complete(executor);
    if (executor.values.lanes.empty()) {
      throw MalformedMetrics("it has no lanes, so the metrics are cut short or filtered");
    }
  }

  SeriesTable<PartialExecutor> executor_series_ = executor_series();
  SeriesTable<PartialLane> lane_series_ = lane_series();
  std::vector<PartialExecutor> executors_;
  std::vector<PartialLane> lanes_;
  std::unordered_map<std::string, std::size_t> executor_indices_;
  std::map<std::pair<std::size_t, std::string>, std::size_t> lane_indices_;
};

}  // namespace

Scrape parse_metrics(std::string_view text, const std::string& source) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  try {
    ScrapeBuilder builder;
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      with_context([&] { builder.add_line(line); }, [&] { return fmt::format("line {}", number); });
    }
    return std::move(builder).finish();
  } catch (const MalformedMetrics& error) {
    throw std::runtime_error(source + ": " + error.what());
  }
}

}  // namespace bulkhead::cli
