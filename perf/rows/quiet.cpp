// A quiet lane of two workers, beside a flooded lane of eight. The quiet lane needs a fifth of a
// CPU, which on two CPUs is all that one thread in nine is due: one worker would just saturate.
#include "rows/flood.hpp"
#include "rows/rows.hpp"

#include <latch>
#include <numeric>
#include <optional>
#include <random>

namespace perf {
namespace {

struct Noise {
  int task_ms = 0;  ///< Of the flood's tasks. 0 means no flood.
  bool wakers = false;
  bool blocks = false;
  bool in_background = false;
};

constexpr std::size_t waking_lanes = 4;
/// The flood's tasks are made of steps this long, so that it can end promptly.
constexpr std::chrono::microseconds flood_step{100};

/// Posts 20,000 tasks of 2 µs a second to the lanes from 1 on, in turn.
void wake_other_lanes(const std::stop_token& stop, Pools& pools) {
  remove_timer_slack();
  auto due = Clock::now();
  for (std::size_t i = 0; !stop.stop_requested(); ++i) {
    std::this_thread::sleep_until(due += std::chrono::microseconds(50));
    pools.post(1 + i % waking_lanes, [] { compute(std::chrono::microseconds(2)); });
  }
}

/// For each quiet task, in µs.
struct Delays {
  explicit Delays(int tasks) : host(tasks), to_start(tasks), to_end(tasks), from_post(tasks) {}

  std::vector<double> host;  ///< How late the posting thread woke, as a program's own threads do.
  std::vector<double> to_start;
  std::vector<double> to_end;
  std::vector<double> from_post;
};

/// Tasks of 200 µs arrive 1,000 a second, in an open loop. The gaps are 0.5 to 1.5 ms, so that
/// they do not lock on to the scheduler's tick.
Delays run_quiet_tasks(Pools& pools, int tasks) {
  Delays delays(tasks);
  const auto done = std::make_shared<std::latch>(tasks);
  std::minstd_rand random(1);
  std::uniform_int_distribution gap_us(500, 1500);
  auto due = Clock::now();
  for (int i = 0; i < tasks; ++i) {
    std::this_thread::sleep_until(due += std::chrono::microseconds(gap_us(random)));
    const auto posted = Clock::now();
    delays.host[i] = to_us(posted - due);
    pools.post(0, [&delays, done, i, due, posted] {
      delays.to_start[i] = to_us(Clock::now() - due);
      compute(std::chrono::microseconds(200));
      const auto end = Clock::now();
      delays.to_end[i] = to_us(end - due);
      delays.from_post[i] = to_us(end - posted);
      done->count_down();
    });
  }
  done->wait();
  return delays;
}

/// An iteration is a quiet task, and its time runs from its intended arrival to its end.
void time_quiet_lane(State& state, const Noise& noise, const Contender& contender) {
  std::vector<int> workers(noise.wakers ? 1 + waking_lanes : 1, 2);
  workers.push_back(8);
  const auto pools = contender.start(
      {.workers = workers, .capacity = 1024, .last_in_background = noise.in_background});
  const auto post = [&](Job job) { pools->post(workers.size() - 1, std::move(job)); };
  const std::chrono::milliseconds task_time(noise.task_ms);
  std::optional<Flood> flood;
  if (noise.blocks) {
    flood.emplace(post, [task_time] { std::this_thread::sleep_for(task_time); });
  } else if (noise.task_ms != 0) {
    flood.emplace(
        post, [] { compute(flood_step); }, task_time / flood_step);
  }
  std::jthread waker;
  if (noise.wakers) {
    waker = std::jthread(wake_other_lanes, std::ref(*pools));
  }

  const auto tasks = static_cast<int>(state.max_iterations);
  run_quiet_tasks(*pools, tasks / 10);  // The warm-up.
  const auto flood_steps = [&] { return flood && !noise.blocks ? flood->steps_done() : 0; };
  while (state.KeepRunningBatch(tasks)) {
    const auto start = Clock::now();
    const int steps_before = flood_steps();
    const Delays delays = run_quiet_tasks(*pools, tasks);
    state.counters["flood_percent"] =
        100 * to_ns((flood_steps() - steps_before) * flood_step) / to_ns(Clock::now() - start);
    state.SetIterationTime(std::accumulate(delays.to_end.begin(), delays.to_end.end(), 0.0) / 1e6);
    state.counters["p99_us"] = quantile(delays.to_end, 0.99);
    state.counters["to_start_p99_us"] = quantile(delays.to_start, 0.99);
    state.counters["from_post_p99_us"] = quantile(delays.from_post, 0.99);
    state.counters["host_p99_us"] = quantile(delays.host, 0.99);
  }
}

void add_quiet_row(const std::string& row, const Noise& noise, const std::vector<Contender>& all) {
  for (const Contender& contender : all) {
    add("quiet/" + row + '/' + contender.name,
        [noise, contender](State& state) { time_quiet_lane(state, noise, contender); })
        ->Iterations(5 * effort.window / std::chrono::milliseconds(2))
        ->UseManualTime()
        ->MeasureProcessCPUTime()
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace

void add_quiet_rows() {
  for (const int task_ms : {1, 10, 100}) {
    add_quiet_row("cpu-" + std::to_string(task_ms) + "ms", {task_ms}, contenders());
  }
  add_quiet_row("cpu-1ms,wakers", {.task_ms = 1, .wakers = true}, contenders());
  add_quiet_row("wakers", {.wakers = true}, contenders());
  add_quiet_row("alone", {}, {ours()});
  add_quiet_row("block-10ms", {.task_ms = 10, .blocks = true}, {ours()});
  add_quiet_row("background-1ms", {.task_ms = 1, .in_background = true}, {ours()});
}

}  // namespace perf
