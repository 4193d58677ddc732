// A lane as an Asio executor, joins and delays.
#include "rows/rows.hpp"

#include <asio/packaged_task.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>
#include <bulkhead/asio.hpp>

#ifdef BULKHEAD_PERF_FOLLY
#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/futures/Future.h>
#endif
#ifdef BULKHEAD_PERF_TASKFLOW
#include <taskflow/taskflow.hpp>
#endif

#include <deque>
#include <future>
#include <latch>
#include <random>

namespace perf {
namespace {

constexpr int handlers_in_a_burst = 4096;

/// An iteration is a handler. They all run on one worker.
template <class AsioExecutor>
void time_handlers(State& state, const AsioExecutor& executor) {
  alignas(64) int calls = 0;
  const auto post_burst = [&] {
    std::promise<int> done;
    std::future<int> counted = done.get_future();
    for (int i = 0; i < handlers_in_a_burst - 1; ++i) {
      asio::post(executor, [&calls] { ++calls; });
    }
    asio::post(executor, [&calls, done = std::move(done)]() mutable {
      done.set_value(std::exchange(calls, 0) + 1);
    });
    require(counted.get() == handlers_in_a_burst, "a handler was lost");
  };
  warm_up(post_burst);
  while (state.KeepRunningBatch(handlers_in_a_burst)) {
    post_burst();
  }
}

/// `wrap` makes the executor to post to from the contender's own.
template <class Wrap>
void add_handler_row(const std::string& row, int queue_capacity, Wrap wrap) {
  add_timed(row + "/bulkhead", [=](State& state) {
    const bulkhead::Executor executor(
        {.partitions = 1, .each = {.queue_capacity = queue_capacity}});
    time_handlers(state, wrap(bulkhead::asio::executor_for(executor.lane(0))));
  });
  add_timed(row + "/asio", [=](State& state) {
    asio::thread_pool pool(1);
    time_handlers(state, wrap(pool.get_executor()));
  });
}

/// An iteration starts 20 tasks, joins them and adds up their results. `start` gives a task's
/// future, and `join` makes a vector of those into one of ready results.
template <class Start, class Join, class Get>
void time_fan_out(State& state, Start start, Join join, Get get) {
  constexpr int tasks = 20;
  time_each(state, [&] {
    const auto task = [](int number) { return [number] { return number + 1; }; };
    std::vector<decltype(start(task(0)))> futures;
    futures.reserve(tasks);
    for (int number = 0; number < tasks; ++number) {
      futures.push_back(start(task(number)));
    }
    int sum = 0;
    for (auto& result : join(std::move(futures))) {
      sum += get(result);
    }
    require(sum == tasks * (tasks + 1) / 2, "the sum is wrong");
  });
}

void add_fan_out_row(const std::string& row, int workers) {
  const auto get = [](auto& future) { return future.get(); };
  // `std::future` has no join, so its user waits for each. The last first saves wake-ups.
  const auto wait_for_last = [](auto futures) {
    futures.back().wait();
    return futures;
  };
  add_timed(row + "/bulkhead", [=](State& state) {
    const bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = workers}});
    time_fan_out(
        state, [lane = executor.lane(0)](auto task) { return lane.run(task); },
        [](auto futures) { return bulkhead::when_all(std::move(futures)).get(); }, get);
  });
  add_timed(row + "/asio", [=](State& state) {
    asio::thread_pool pool(workers);
    time_fan_out(
        state, [&](auto task) { return asio::post(pool, std::packaged_task<int()>(task)); },
        wait_for_last, get);
  });
#ifdef BULKHEAD_PERF_FOLLY
  add_timed(row + "/folly", [=](State& state) {
    folly::CPUThreadPoolExecutor pool(std::pair<std::size_t, std::size_t>(workers, workers));
    time_fan_out(
        state, [&](auto task) { return folly::via(&pool, std::move(task)); },
        [](auto futures) { return folly::collectAll(std::move(futures)).get(); },
        [](folly::Try<int>& result) { return result.value(); });
  });
#endif
#ifdef BULKHEAD_PERF_TASKFLOW
  add_timed(row + "/taskflow", [=](State& state) {
    tf::Executor pool(workers);
    time_fan_out(
        state, [&](auto task) { return pool.async(std::move(task)); }, wait_for_last, get);
  });
#endif
}

/// Runs tasks later, on one worker. Those that are left at its end are dropped.
class DelayedTasks {
 public:
  explicit DelayedTasks(int most)
      : executor_({.partitions = 1,
                   .each = {.queue_capacity = most},
                   .on_error = [](const bulkhead::Failure& /*dropped*/) {}}) {}

  template <class F>
  void run_after(Nanoseconds delay, F task) {
    require(static_cast<bool>(lane_.post(task, {.delay = delay})), "refused");
  }

 private:
  bulkhead::Executor executor_;
  bulkhead::Lane lane_ = executor_.lane(0);
};

class SteadyTimers {
 public:
  explicit SteadyTimers(int /*most*/) {}
  SteadyTimers(const SteadyTimers&) = delete;
  SteadyTimers& operator=(const SteadyTimers&) = delete;
  ~SteadyTimers() {
    pool_.stop();
    pool_.join();
  }

  template <class F>
  void run_after(Nanoseconds delay, F task) {
    timers_.emplace_back(pool_.get_executor(), delay).async_wait([task](const auto& /*error*/) {
      task();
    });
  }

 private:
  using Timer = asio::steady_timer::rebind_executor<asio::thread_pool::executor_type>::other;

  asio::thread_pool pool_{1};
  std::deque<Timer> timers_;
};

/// The p99 of how late a task starts, in µs. 100,000 are due in an hour, and meanwhile others come
/// due at 10,000 a second.
template <class Scheduler>
double start_lateness() {
  constexpr std::chrono::microseconds spacing{100};
  const int distant = effort.scaled(100'000);
  const int probes = static_cast<int>(2 * effort.window / spacing);
  std::vector<double> late_by(probes);
  std::latch started(probes);
  Scheduler scheduler(distant + probes);
  for (int i = 0; i < distant; ++i) {
    scheduler.run_after(long_wait + i * spacing, [] {});
  }
  const auto first = Clock::now() + effort.window / 2;
  for (int i = 0; i < probes; ++i) {
    const auto due = first + i * spacing;
    scheduler.run_after(due - Clock::now(), [&, i, due] {
      late_by[i] = to_us(Clock::now() - due);
      started.count_down();
    });
  }
  started.wait();
  require(quantile(late_by, 0) >= 0, "a task started early");
  return quantile(late_by, 0.99);
}

/// The process's CPU time to delay a task and run it. The times are as in "limits/cpu,timer-of-1M".
template <class Scheduler>
double cpu_per_delay() {
  const int tasks = effort.scaled(1'000'000);
  std::latch started(tasks);
  Scheduler scheduler(tasks);
  std::minstd_rand random(1);
  std::uniform_int_distribution<std::int64_t> delay_ns(tasks * 1000LL, tasks * 1500LL);
  const auto before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  for (int i = 0; i < tasks; ++i) {
    scheduler.run_after(Nanoseconds(delay_ns(random)), [&started] { started.count_down(); });
  }
  started.wait();
  return to_ns(cpu_time(CLOCK_PROCESS_CPUTIME_ID) - before) / tasks;
}

}  // namespace

void add_compose_rows() {
  const auto bare = [](auto executor) { return executor; };
  add_handler_row("compose/asio-post", handlers_in_a_burst, bare);
  add_handler_row("compose/asio-post,past-the-bound", 100, bare);
  add_handler_row("compose/asio-strand", 100,
                  [](auto executor) { return asio::make_strand(executor); });
  add_fan_out_row("compose/when_all", 1);
  add_fan_out_row("compose/when_all,2-workers", 2);
  add_figure("compose/delay-lateness/bulkhead", "p99_us", start_lateness<DelayedTasks>);
  add_figure("compose/delay-lateness/asio", "p99_us", start_lateness<SteadyTimers>);
  add_figure("compose/cpu,delay-of-1M/bulkhead", "cpu_ns", cpu_per_delay<DelayedTasks>);
}

}  // namespace perf
