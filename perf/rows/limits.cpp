// Time limits, cancellation and permits.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"

#include <atomic>
#include <random>
#include <semaphore>
#include <thread>

namespace perf {
namespace {

/// Nanoseconds of wall time for each call of `pair`, from `threads` threads at once.
template <class Pair>
Readings time_pairs(const Effort& effort, int threads, Pair pair) {
  std::atomic<double> pairs_per_ns = 0;
  std::latch started(threads);
  std::vector<std::jthread> callers;
  callers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    callers.emplace_back([&] {
      started.arrive_and_wait();
      pairs_per_ns += 1 / time_each(effort, 1024, pair);
    });
  }
  callers.clear();
  return {1 / pairs_per_ns};
}

/// There is always a slot to spare: libstdc++'s semaphore makes a system call when it leaves zero,
/// which would be an easy baseline to beat.
Row permit_row(const std::string& name, int threads, Target target) {
  const auto permits = [threads](const Effort& effort) {
    const bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = threads + 1}});
    return time_pairs(effort, threads, [lane = executor.lane(0)] {
      require(lane.try_acquire().has_value(), "a free slot was refused");
    });
  };
  const auto semaphore = [threads](const Effort& effort) {
    std::counting_semaphore<> slots(threads + 1);
    return time_pairs(effort, threads, [&slots] {
      slots.acquire();
      slots.release();
    });
  };
  return {name,
          "ns",
          {ours().name, {name + "/bulkhead", permits}},
          {{"std::counting_semaphore", {name + "/semaphore", semaphore}}},
          target};
}

/// Behind a stuck worker, 100,000 tasks wait with distant limits while others expire at 10,000 a
/// second. Readings: the p99 lateness in µs of their callbacks, and of `sleep_until` meanwhile.
Readings time_lateness(const Effort& effort) {
  constexpr std::chrono::microseconds spacing{100};
  constexpr int probes_per_sleep = 5;
  const int standing = effort.scaled(100'000);
  const int probes = static_cast<int>(10 * effort.time / spacing);
  std::vector<double> expiries(probes);
  std::latch expired(probes);
  const Blockage blockage({.queue_capacity = standing + probes}, [](const auto& /*failure*/) {});
  const bulkhead::Lane lane = blockage.lane();
  for (int i = 0; i < standing; ++i) {
    require(static_cast<bool>(lane.post([] {}, {.max_wait = long_wait + i * spacing})), "refused");
  }

  const auto first = Clock::now() + 2 * effort.time;
  for (int i = 0; i < probes; ++i) {
    const auto due = first + i * spacing;
    lane.run([] {}, {.deadline = due}).on_done([&, i, due](bulkhead::Future<void> /*failed*/) {
      expiries[i] = to_us(Clock::now() - due);
      expired.count_down();
    });
  }
  std::vector<double> sleeps;
  for (int i = 0; i < probes; i += probes_per_sleep) {
    const auto due = first + i * spacing + spacing / 2;
    std::this_thread::sleep_until(due);
    sleeps.push_back(to_us(Clock::now() - due));
  }
  expired.wait();
  require(quantile(expiries, 0) >= 0, "a task ended before its deadline");
  return {quantile(expiries, 0.99), quantile(sleeps, 0.99)};
}

/// The process's CPU time to post a task, arm its timer and expire it. The limits are in random
/// order and grow with the count, so that all are pending together and expire equally densely.
Trial timer_cost(int count) {
  const auto measure = [count](const Effort& effort) -> Readings {
    const int timers = effort.scaled(count);
    std::latch expired(timers);
    const Blockage blockage({.queue_capacity = timers},
                            [&](const bulkhead::Failure& /*failure*/) { expired.count_down(); });
    const bulkhead::Lane lane = blockage.lane();
    std::minstd_rand random(1);
    std::uniform_int_distribution<std::int64_t> wait_ns(timers * 1000LL, timers * 1500LL);
    const auto before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < timers; ++i) {
      const std::chrono::nanoseconds wait(wait_ns(random));
      require(static_cast<bool>(lane.post([] {}, {.max_wait = wait})), "refused");
    }
    expired.wait();
    return {to_ns(cpu_time(CLOCK_PROCESS_CPUTIME_ID) - before) / timers};
  };
  return {std::to_string(count) + " timers", measure};
}

}  // namespace

void add_limit_rows(Suite& suite) {
  // A peer reads the clock at submission and before the task, or checks a captured token.
  suite.rows.push_back(against_peers("limits/max_wait, 1x1x1", "ns",
                                     bursts({.feature = Feature::max_wait}), ratio_of(1)));
  suite.rows.push_back(against_peers("limits/stop token, 1x1x1", "ns",
                                     bursts({.feature = Feature::stop_token}), ratio_of(1)));

  suite.rows.push_back(permit_row("permits/acquire and release", 1, cost_within(3)));
  suite.rows.push_back(permit_row("permits/acquire and release, 4 threads", 4, {}));

  const Trial lateness{"timer lateness", time_lateness};
  suite.rows.push_back({"timers/p99 lateness with 100,000 pending",
                        "µs",
                        {ours().name, lateness},
                        {{"sleep_until", lateness, 1}},
                        margin_of(1000)});
  suite.rows.push_back({"timers/CPU per timer among a million",
                        "ns",
                        {ours().name, timer_cost(1'000'000)},
                        {{"among 10,000", timer_cost(10'000)}},
                        level});
}

}  // namespace perf
