// Fair lanes: what one key can do to the others, how evenly time is divided, and what that costs.
#include "contenders/keyed.hpp"
#include "rows/rows.hpp"

#include <bulkhead/bulkhead.hpp>

#include <fmt/format.h>

#include <cmath>
#include <deque>
#include <latch>
#include <numeric>
#include <random>

namespace perf {
namespace {

using namespace std::chrono_literals;

/// Gives how long the sleep really took.
Nanoseconds timed_sleep(Nanoseconds length) {
  const auto start = Clock::now();
  std::this_thread::sleep_for(length);
  return Clock::now() - start;
}

/// The keys that misbehave in every lane.
struct Neighbours {
  const char* name;
  std::size_t keys;
  bool hang;
};

struct Harm {
  double refused_percent;
  double p99_us;         ///< From an accepted task's intended arrival to its end.
  double flood_percent;  ///< Of all slot time.
};

std::vector<std::string> keys_in_every_lane(const bulkhead::Executor& executor, std::size_t each) {
  std::vector<std::string> keys;
  for (int number = 0; keys.size() < each * executor.lane_count(); ++number) {
    std::string key = fmt::format("noisy-{}", number);
    if (executor.lane_for(key).index() == keys.size() % executor.lane_count()) {
      keys.push_back(std::move(key));
    }
  }
  return keys;
}

/// Innocent tasks arrive in an open loop and fill a quarter of 4 lanes of 8 slots. Their keys are
/// drawn from 100,000 by Zipf's law, and all change every 500 arrivals. Each noisy key offers twice
/// what its lane can run.
Harm harm_beside(Neighbours neighbours, bool is_fair, unsigned seed) {
  constexpr int lanes = 4;
  constexpr int slots = 8;
  constexpr std::size_t keys = 100'000;
  constexpr Nanoseconds task_length = 2ms;
  constexpr Nanoseconds mean_gap = 4 * task_length / (lanes * slots);
  std::mt19937 random(seed);
  std::discrete_distribution<std::size_t> zipf(keys, 0.5, keys + 0.5,
                                               [](double rank) { return 1 / rank; });
  std::exponential_distribution<double> gap_ns(1 / to_ns(mean_gap));
  std::vector<double> latencies(2 * effort.window / mean_gap);
  std::atomic<double> flood_ns = 0;
  std::latch ended(1);
  const Job noisy_task = [&] {
    if (neighbours.hang) {
      ended.wait();
    } else if (!ended.try_wait()) {
      flood_ns += to_ns(timed_sleep(task_length));
    }
  };
  const bulkhead::Executor executor(
      {.partitions = lanes, .each = {.max_concurrency = slots, .fair = is_fair}});
  const std::vector<std::string> noisy_keys = keys_in_every_lane(executor, neighbours.keys);

  const auto start = Clock::now();
  auto due = start;
  for (std::size_t i = 0; i < latencies.size(); ++i) {
    std::this_thread::sleep_until(due += Nanoseconds(std::llround(gap_ns(random))));
    static_cast<void>(executor.post(zipf(random) + i / 500 * keys, [&, i, due] {
      std::this_thread::sleep_for(task_length);
      latencies[i] = to_us(Clock::now() - due);
    }));
    for (std::size_t post = 0; post < 2 * noisy_keys.size(); ++post) {
      static_cast<void>(executor.post(noisy_keys[post / 2], noisy_task));
    }
  }
  const double flood_part = flood_ns / to_ns(lanes * slots * (Clock::now() - start));
  ended.count_down();
  executor.drain();
  const auto offered = static_cast<double>(latencies.size());
  const auto refused = static_cast<double>(std::erase(latencies, 0.0));
  return {100 * refused / offered, latencies.empty() ? 0 : quantile(latencies, 0.99),
          100 * flood_part};
}

/// Keys that always have tasks waiting, because each task posts its successor.
struct Backlog {
  std::size_t lane;
  int first_key;
  int keys;
  int tasks_per_key;
  Nanoseconds task_length;
  double share;
};

/// The largest error in a backlog's part of the slot time, in percent of what it is due.
double division_error(const bulkhead::Options& options, const std::vector<Backlog>& backlogs) {
  std::deque<std::atomic<double>> spent(backlogs.size());
  std::atomic<bool> is_over = false;
  std::function<void(std::size_t, int)> post;
  const bulkhead::Executor executor(options);
  post = [&](std::size_t index, int key) {
    const auto task = [&, index, key] {
      if (!is_over) {
        spent[index] += to_ns(timed_sleep(backlogs[index].task_length));
        post(index, key);
      }
    };
    require(static_cast<bool>(executor.lane(backlogs[index].lane).post(key, task)), "refused");
  };
  double shares = 0;
  for (std::size_t index = 0; index < backlogs.size(); ++index) {
    const Backlog& backlog = backlogs[index];
    shares += backlog.share;
    for (int task = 0; task < backlog.keys * backlog.tasks_per_key; ++task) {
      post(index, backlog.first_key + task % backlog.keys);
    }
  }
  std::this_thread::sleep_for(effort.window / 4);
  std::ranges::for_each(spent, [](auto& time) { time = 0; });
  std::this_thread::sleep_for(3 * effort.window);
  const std::vector<double> times(spent.begin(), spent.end());
  is_over = true;
  executor.drain();

  const double total = std::max(1.0, std::reduce(times.begin(), times.end()));
  double worst = 0;
  for (std::size_t index = 0; index < times.size(); ++index) {
    worst = std::max(worst, std::abs(times[index] / total / (backlogs[index].share / shares) - 1));
  }
  return 100 * worst;
}

double error_between_two_keys(int slots) {
  return division_error({.partitions = 1, .each = {.max_concurrency = slots, .fair = true}},
                        {{0, 0, 1, 20, 10ms, 1}, {0, 1, 1, 20, 100us, 1}});
}

double error_among_plans() {
  constexpr int workers = 8;
  bulkhead::Options options{.shared_workers = workers};
  std::vector<Backlog> backlogs;
  for (const auto& [share, tenants] : {std::pair{1, 4500}, {4, 450}, {16, 50}}) {
    backlogs.push_back({options.lanes.size(), 0, tenants, 2, 1ms, static_cast<double>(share)});
    options.lanes.push_back({.name = fmt::format("plan-{}", share),
                             .max_concurrency = workers,
                             .queue_capacity = 4 * tenants,
                             .workers = 0,
                             .share = share,
                             .fair = true});
  }
  return division_error(options, backlogs);
}

/// In percent. No schedule beats the busiest key's time, or the total divided by the slots.
double ordered_time_over_ideal() {
  constexpr int slots = 16;
  const int tasks = effort.scaled(10'000);
  std::array<double, 20> spent{};
  std::mt19937 random(tasks);
  const bulkhead::Executor executor(
      {.partitions = 1,
       .each = {.max_concurrency = slots, .queue_capacity = 2 * tasks, .per_key = {1}}});
  const auto start = Clock::now();
  for (int task = 0; task < tasks; ++task) {
    const std::size_t key = random() % spent.size();
    const std::chrono::microseconds length(random() % 5000);
    require(static_cast<bool>(
                executor.post(key, [&, key, length] { spent[key] += to_ns(timed_sleep(length)); })),
            "refused");
  }
  executor.drain();
  const double ideal =
      std::max(std::ranges::max(spent), std::reduce(spent.begin(), spent.end()) / slots);
  return 100 * (to_ns(Clock::now() - start) / ideal - 1);
}

void time_tiny_tasks(State& state, const KeyedContender& contender, int workers) {
  const int tasks = effort.scaled(50'000);
  Tally tally({});
  Burst burst{Feature::key, 0, static_cast<std::size_t>(tasks), 1, &tally, {}, {}};
  for (int tenant = 0; tenant < 10'000; ++tenant) {
    burst.keys.push_back(fmt::format("tenant-{}", 100'000 + tenant));
  }
  const auto pool = contender.start(workers, 2 * tasks);
  time_on_threads(state, 1, tasks, [&](int /*thread*/) {
    pool->submit(burst);
    tally.wait();
  });
}

/// Each task posts one with a new key, so the number of waiting keys stays the same.
double cpu_per_task_among(int waiting_keys) {
  const int tasks = effort.scaled(400'000);
  int last_key = 0;
  Job task;
  const bulkhead::Executor executor(
      {.partitions = 1, .each = {.queue_capacity = 2 * waiting_keys, .fair = true}});
  const bulkhead::Lane lane = executor.lane(0);
  const auto post = [&] {
    require(static_cast<bool>(lane.post(++last_key, [&task] { task(); })), "refused");
  };
  Nanoseconds cpu{};
  task = [&] {
    if (last_key == waiting_keys) {
      cpu = cpu_time(CLOCK_THREAD_CPUTIME_ID);
    }
    if (last_key < waiting_keys + tasks) {
      post();
    } else if (last_key++ == waiting_keys + tasks) {
      cpu = cpu_time(CLOCK_THREAD_CPUTIME_ID) - cpu;
    }
  };
  lane.pause();
  while (last_key < waiting_keys) {
    post();
  }
  lane.resume();
  executor.drain();
  return to_ns(cpu) / tasks;
}

void add_harm_rows(const char* row, Neighbours neighbours, const char* counter,
                   double Harm::*figure) {
  for (const bool is_fair : {true, false}) {
    add_figure(
        fmt::format("fair/{},{}/{}", row, neighbours.name, is_fair ? "bulkhead" : "plain-lanes"),
        counter,
        [=, repetition = std::make_shared<unsigned>()] {
          return harm_beside(neighbours, is_fair, ++*repetition).*figure;
        })
        ->Repetitions(is_fair && !effort.smoke ? 3 : 1);
  }
}

}  // namespace

void add_fair_rows() {
  const int repetitions = effort.smoke ? 1 : 3;
  constexpr Neighbours one_flood{"1-flood", 1, false};
  add_harm_rows("innocents-p99", {"alone", 0, false}, "p99_us", &Harm::p99_us);
  for (const Neighbours neighbours : {one_flood, {"3-floods", 3, false}, {"1-hung", 1, true}}) {
    add_harm_rows("innocents-p99", neighbours, "p99_us", &Harm::p99_us);
    add_harm_rows("innocents-refused", neighbours, "percent", &Harm::refused_percent);
  }
  add_figure("fair/floods-part-of-its-lane/bulkhead", "percent", [=] {
    return harm_beside(one_flood, true, 1).flood_percent;
  })->Repetitions(repetitions);
  for (const int slots : {1, 8}) {
    add_figure(fmt::format("fair/time-error,2-keys,{}-slots/bulkhead", slots), "percent", [slots] {
      return error_between_two_keys(slots);
    })->Repetitions(repetitions);
  }
  add_figure("fair/time-error,3-plans/bulkhead", "percent", error_among_plans)
      ->Repetitions(repetitions);
  add_figure("fair/ordered-keys,over-ideal/bulkhead", "percent", ordered_time_over_ideal)
      ->Repetitions(1);
  for (const int workers : {1, 4}) {
    for (const KeyedContender& contender : keyed_contenders()) {
      add_timed(fmt::format("fair/tiny-tasks,10000-keys,{}-workers/{}", workers, contender.name),
                [=](State& state) { time_tiny_tasks(state, contender, workers); });
    }
  }
  for (const int keys : {100, 100'000}) {
    add_figure(fmt::format("fair/task-cost,{}-waiting-keys/bulkhead", keys), "cpu_ns", [keys] {
      return cpu_per_task_among(keys);
    })->Repetitions(repetitions);
  }
}

}  // namespace perf
