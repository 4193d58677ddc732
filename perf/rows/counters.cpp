// What reading the counters costs, and how true their sampled quantiles are.
#include "rows/rows.hpp"
#include "rows/used_lanes.hpp"

#include <bulkhead/bulkhead.hpp>

#include <cmath>
#include <random>

namespace perf {
namespace {

/// Nanoseconds of `stats()` for each lane. Every lane has run a task, and so has histograms.
Trial stats_cost(int count) {
  const auto measure = [count](const Effort& effort) -> Readings {
    const int lanes = effort.scaled(count);
    const auto executor = used_lanes(lanes);
    const auto read = [&] { require(std::ssize(executor->stats().lanes) == lanes, "lanes lost"); };
    return {time_each(effort, 1, read) / lanes};
  };
  return {"stats of " + std::to_string(count) + " lanes", measure};
}

double worst_error(const bulkhead::Histogram& sampled, const std::vector<double>& exact) {
  double worst = 0;
  for (const double q : {0.5, 0.9, 0.99}) {
    worst = std::max(worst, std::abs(to_ns(sampled.quantile(q)) / quantile(exact, q) - 1));
  }
  return 100 * worst;
}

/// One worker runs bursts of tasks of 2 to 8 µs flat out, and each also times itself. Readings: the
/// largest error of p50, p90 and p99 in percent, for run time and for queue wait.
Readings quantile_errors(const Effort& effort) {
  constexpr int burst = 1000;
  const auto tasks = static_cast<std::size_t>(10 * effort.time / std::chrono::microseconds(5));
  std::vector<double> run_times(tasks);
  std::vector<double> waits(tasks);
  const bulkhead::Executor executor({.partitions = 1, .each = {.queue_capacity = burst}});
  std::minstd_rand random(1);
  std::uniform_int_distribution steps_of(steps_for(std::chrono::microseconds(2)),
                                         steps_for(std::chrono::microseconds(8)));
  for (std::size_t i = 0; i < tasks; ++i) {
    const auto task = [&, i, steps = steps_of(random), posted = Clock::now()] {
      const auto start = Clock::now();
      compute(steps);
      run_times[i] = to_ns(Clock::now() - start);
      waits[i] = to_ns(start - posted);
    };
    require(static_cast<bool>(executor.post(task)), "refused");
    if ((i + 1) % burst == 0) {
      executor.drain();
    }
  }
  executor.drain();
  const bulkhead::LaneStats stats = executor.stats().lanes.front();
  return {worst_error(stats.run_time, run_times), worst_error(stats.queue_wait, waits)};
}

}  // namespace

void add_counter_rows(Suite& suite) {
  suite.rows.push_back({"stats/cost per lane among 10,000",
                        "ns",
                        {ours().name, stats_cost(10'000)},
                        {{"among 100", stats_cost(100)}},
                        cost_within(2)});
  const Trial errors{"quantile errors", quantile_errors};
  suite.rows.push_back(
      {"stats/error of run time quantiles", "%", {ours().name, errors, 0}, {}, at_most(10)});
  suite.rows.push_back(
      {"stats/error of queue wait quantiles", "%", {ours().name, errors, 1}, {}, at_most(10)});
}

}  // namespace perf
