// What reading the counters costs, and how true their sampled quantiles are.
#include "rows/rows.hpp"
#include "rows/used_lanes.hpp"

#include <bulkhead/bulkhead.hpp>

#include <cmath>
#include <random>

namespace perf {
namespace {

/// An iteration is one lane's part of `stats()`. Every lane has run a task, and so has histograms.
void time_stats(State& state, int lanes) {
  const auto executor = used_lanes(lanes);
  const auto read = [&] { require(std::ssize(executor->stats().lanes) == lanes, "lanes lost"); };
  warm_up(read);
  while (state.KeepRunningBatch(lanes)) {
    read();
  }
}

double worst_error(const bulkhead::Histogram& sampled, const std::vector<double>& exact) {
  double worst = 0;
  for (const double q : {0.5, 0.9, 0.99}) {
    worst = std::max(worst, std::abs(to_ns(sampled.quantile(q)) / quantile(exact, q) - 1));
  }
  return 100 * worst;
}

/// One worker runs bursts of tasks of 2 to 8 µs flat out, and each also times itself. Returns the
/// largest error of p50, p90 and p99 in percent, for queue wait or else for run time.
double quantile_error(bool of_wait) {
  constexpr int burst = 1000;
  const auto tasks = static_cast<std::size_t>(2 * effort.window / std::chrono::microseconds(5));
  std::vector<double> run_times(tasks);
  std::vector<double> waits(tasks);
  const bulkhead::Executor executor({.partitions = 1, .each = {.queue_capacity = burst}});
  std::minstd_rand random(1);
  std::uniform_int_distribution work_ns(2000, 8000);
  for (std::size_t i = 0; i < tasks; ++i) {
    const auto task = [&, i, work = Nanoseconds(work_ns(random)), posted = Clock::now()] {
      const auto start = Clock::now();
      compute(work);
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
  return of_wait ? worst_error(stats.queue_wait, waits) : worst_error(stats.run_time, run_times);
}

}  // namespace

void add_counter_rows() {
  add_timed("costs/stats,lane-of-10000/bulkhead",
            [](State& state) { time_stats(state, effort.scaled(10'000)); });
  add_timed("costs/stats,lane-of-10000/of-100", [](State& state) { time_stats(state, 100); });
  add_figure("accuracy/run-time-quantiles/bulkhead", "percent",
             [] { return quantile_error(false); });
  add_figure("accuracy/queue-wait-quantiles/bulkhead", "percent",
             [] { return quantile_error(true); });
}

}  // namespace perf
