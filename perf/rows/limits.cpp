// Time limits, cancellation and permits.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"

#include <random>
#include <semaphore>
#include <thread>

namespace perf {
namespace {

/// An iteration is a call of `pair`, from `threads` threads at once.
template <class Pair>
void time_pairs(State& state, int threads, Pair pair) {
  constexpr int batch = 1024;
  time_on_threads(state, threads, batch, [pair](int /*thread*/) {
    for (int i = 0; i < batch; ++i) {
      pair();
    }
  });
}

/// There is always a slot to spare: libstdc++'s semaphore makes a system call when it leaves zero,
/// which would be an easy baseline to beat.
void add_permit_row(const std::string& row, int threads) {
  add_timed(row + "/bulkhead", [threads](State& state) {
    const bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = threads + 1}});
    time_pairs(state, threads, [lane = executor.lane(0)] {
      require(lane.try_acquire().has_value(), "a free slot was refused");
    });
  });
  add_timed(row + "/counting_semaphore", [threads](State& state) {
    std::counting_semaphore<> slots(threads + 1);
    time_pairs(state, threads, [&slots] {
      slots.acquire();
      slots.release();
    });
  });
}

/// The p99 of how late each is, in µs.
struct Lateness {
  double callbacks;
  double sleeps;
};

/// Behind a stuck worker, 100,000 tasks wait with distant limits while others expire at 10,000 a
/// second. The calling thread sleeps until given times meanwhile.
Lateness timer_lateness() {
  constexpr std::chrono::microseconds spacing{100};
  constexpr int probes_per_sleep = 5;
  const int standing = effort.scaled(100'000);
  const int probes = static_cast<int>(2 * effort.window / spacing);
  std::vector<double> expiries(probes);
  std::latch expired(probes);
  const Blockage blockage({.queue_capacity = standing + probes}, [](const auto& /*failure*/) {});
  const bulkhead::Lane lane = blockage.lane();
  for (int i = 0; i < standing; ++i) {
    require(static_cast<bool>(lane.post([] {}, {.max_wait = long_wait + i * spacing})), "refused");
  }

  const auto first = Clock::now() + effort.window / 2;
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
double cpu_per_timer(int timers) {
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
  return to_ns(cpu_time(CLOCK_PROCESS_CPUTIME_ID) - before) / timers;
}

}  // namespace

void add_limit_rows() {
  add_permit_row("limits/permit", 1);
  add_permit_row("limits/permit,4-threads", 4);
  add_figure("limits/timer-lateness/bulkhead", "p99_us", [] { return timer_lateness().callbacks; });
  add_figure("limits/timer-lateness/sleep_until", "p99_us", [] { return timer_lateness().sleeps; });
  add_figure("limits/cpu,timer-of-1M/bulkhead", "cpu_ns",
             [] { return cpu_per_timer(effort.scaled(1'000'000)); });
  add_figure("limits/cpu,timer-of-1M/of-10000", "cpu_ns",
             [] { return cpu_per_timer(effort.scaled(10'000)); });
}

}  // namespace perf
