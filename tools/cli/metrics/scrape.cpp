#include "metrics/scrape.hpp"

#include "metrics/exposition.hpp"
#include "prometheus/series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <span>
#include <stdexcept>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

/// A lane takes 4 KB here, however short its lines are.
constexpr std::size_t max_scraped_lanes = 70'000;

template <class Field>
void assign(Field& field, double value) {
  if constexpr (std::is_same_v<Field, int>) {
    field = static_cast<int>(std::min<double>(value, INT_MAX));
  } else if constexpr (std::is_arithmetic_v<Field>) {
    field = static_cast<Field>(value);
  } else {
    const std::chrono::duration<double> seconds(std::min(value, 9e9));
    field = std::chrono::duration_cast<Field>(seconds);
  }
}

/// Spreads an exported bucket's tasks over the fine buckets that it stands for, middle first and
/// in a fixed order, so that no fine bucket goes down between two readings.
void add_bucket(Histogram& histogram, double upper_bound, std::uint64_t cumulative) {
  constexpr std::size_t spread = Histogram::buckets_per_doubling;
  constexpr std::array<std::size_t, spread> order{4, 3, 6, 1, 5, 2, 7, 0};
  const std::uint64_t count = cumulative - std::min(cumulative, histogram.count());
  histogram.buckets.resize(Histogram::bucket_count);
  const double top = std::round(std::log2(upper_bound * 1e6)) * spread;
  if (top <= 0 || top >= Histogram::bucket_count) {
    (top <= 0 ? histogram.buckets.front() : histogram.buckets.back()) += count;
    return;
  }
  for (std::size_t turn = 0; turn < spread; ++turn) {
    histogram.buckets.at(static_cast<std::size_t>(top) - order.at(turn)) +=
        (count + spread - 1 - turn) / spread;
  }
}

void add_reason(LaneStats& lane, const series::ByReason& outcome, const std::string& name,
                std::uint64_t count) {
  lane.*outcome.total += count;
  for (std::size_t index = 0; index < reason_count; ++index) {
    if (to_string(static_cast<Reason>(index)) == name) {
      (lane.*outcome.counts).counts.at(index) = count;
    }
  }
}

class ScrapeBuilder {
 public:
  /// False if the sample cannot be one of ours.
  bool add(Sample& sample) {
    if (!sample.labels.contains("executor")) {
      return true;  // The host program's own.
    }
    const auto [known, is_new] = executors_.try_emplace(sample.labels["executor"], scrape_.size());
    if (is_new) {
      scrape_.push_back({.name = known->first});
    }
    if (!sample.labels.contains("lane")) {
      return add_to_executor(scrape_[known->second], sample);
    }
    std::vector<ScrapedLane>& lanes = scrape_[known->second].lanes;
    const auto [place, is_first] =
        lanes_.try_emplace({known->second, sample.labels["lane"]}, Place{lanes.size()});
    if (is_first) {
      lanes.emplace_back().name = place->first.second;
    }
    return is_count(sample.value) && add_to_lane(lanes[place->second.index], place->second, sample);
  }

  [[nodiscard]] std::size_t size() const { return std::max(lanes_.size(), executors_.size()); }

  /// Every lane has all of its series that are not optional.
  [[nodiscard]] bool is_whole() const {
    return std::ranges::all_of(scrape_, [](const auto& each) { return !each.lanes.empty(); }) &&
           std::ranges::all_of(lanes_, [](const auto& lane) {
             return lane.second.required == series::scalars.size() + series::timings.size();
           });
  }

  Scrape take() { return std::move(scrape_); }

 private:
  struct Place {
    std::size_t index;
    std::size_t required = 0;  // How many of its scalars and histograms have ended.
  };

  static bool is_count(double value) { return value >= 0 && value < 1e19; }

  static bool add_to_executor(ScrapedExecutor& executor, const Sample& sample) {
    const auto fill = [&](std::string_view name, auto& field) {
      if (sample.name == name && is_count(sample.value)) {
        assign(field, sample.value);
      }
      return sample.name != name || is_count(sample.value);
    };
    return fill(series::uptime, executor.seconds) &&
           fill(series::partitions, executor.partitions) &&
           fill(series::shared_workers, executor.shared_workers);
  }

  static bool add_to_lane(ScrapedLane& lane, Place& place, Sample& sample) {
    const auto count = static_cast<std::uint64_t>(sample.value);
    if (sample.name == series::is_partition) {
      assign(lane.partitions, sample.value);
    }
    for (const series::Scalar& scalar : series::scalars) {
      if (sample.name == scalar.name) {
        std::visit([&](auto field) { assign(lane.*field, sample.value); }, scalar.field);
        ++place.required;
      }
    }
    for (const series::ByReason& outcome : series::by_reason) {
      if (sample.name == outcome.name) {
        add_reason(lane, outcome, sample.labels["reason"], count);
      }
    }
    for (const series::Timing& timing : series::timings) {
      const std::string_view suffix =
          sample.name.starts_with(timing.name) ? sample.name.substr(timing.name.size()) : "";
      if (suffix == "_sum") {
        assign((lane.*timing.histogram).sum, sample.value);
      } else if (suffix == "_bucket") {
        const double bound = parse_number(sample.labels["le"]).value_or(0);
        if (!(bound > 0)) {
          return false;
        }
        add_bucket(lane.*timing.histogram, bound, count);
        place.required += std::isinf(bound) ? 1 : 0;
      }
    }
    return true;
  }

  Scrape scrape_;
  std::unordered_map<std::string, std::size_t> executors_;
  std::map<std::pair<std::size_t, std::string>, Place> lanes_;
};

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

bool continues(const ScrapedExecutor& before, const ScrapedExecutor& after) {
  return before.seconds <= after.seconds &&
         std::ranges::equal(before.lanes, after.lanes, [](const auto& earlier, const auto& later) {
           return earlier.name == later.name && earlier.accepted <= later.accepted;
         });
}

}  // namespace

Scrape parse_metrics(std::string_view text, const std::string& source) {
  ScrapeBuilder builder;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!line.starts_with("bulkhead_")) {
      continue;
    }
    if (std::optional<Sample> sample = parse_sample(line); !sample || !builder.add(*sample)) {
      throw std::runtime_error(
          fmt::format("{}: line {} of the metrics is malformed", source, number));
    }
    if (builder.size() > max_scraped_lanes) {
      throw std::runtime_error(source + ": more lanes than the limit of 70,000");
    }
  }
  if (builder.size() == 0) {
    throw std::runtime_error(source + ": there are no bulkhead metrics in it");
  }
  if (!builder.is_whole()) {
    throw std::runtime_error(source + ": the metrics are cut short, or hold a series twice");
  }
  return builder.take();
}

Scrape since(const Scrape& before, Scrape after) {
  std::unordered_map<std::string_view, const ScrapedExecutor*> by_name;
  for (const ScrapedExecutor& executor : before) {
    by_name.emplace(executor.name, &executor);
  }
  for (ScrapedExecutor& executor : after) {
    const ScrapedExecutor* earlier = by_name[executor.name];
    if (earlier != nullptr && continues(*earlier, executor)) {
      executor.seconds -= earlier->seconds;
      for (std::size_t index = 0; index < executor.lanes.size(); ++index) {
        subtract_counters(executor.lanes[index], earlier->lanes[index]);
      }
    }
  }
  return after;
}

}  // namespace bulkhead::cli
