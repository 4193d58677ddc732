// One task at a time: a round trip, a trickle, and a refusal.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"

#include <sched.h>
#include <bulkhead/bulkhead.hpp>

#include <atomic>
#include <thread>

namespace perf {
namespace {

Readings time_round_trip(const Shape& shape, const Contender& contender, const Effort& effort) {
  const auto pools = contender.start(shape.layout());
  int value = 0;
  return {time_each(effort, 16, [&] {
    const int next = pools->increment(value);
    require(next == ++value, "a future gave the wrong result");
  })};
}

/// Moves the calling thread to the first or the last of its CPUs.
void pin_to_end(bool first) {
  cpu_set_t cpus;
  require(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "cannot read the affinity");
  for (int i = 0; CPU_COUNT(&cpus) > 1; ++i) {
    CPU_CLR(first ? CPU_SETSIZE - 1 - i : i, &cpus);
  }
  require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "cannot set the affinity");
}

/// Two threads on different CPUs pass one word to and fro.
Readings time_cache_line(const Effort& effort) {
  enum class Turn { caller, echo, over };
  alignas(64) std::atomic<Turn> turn = Turn::echo;
  const bool one_cpu = bulkhead::available_cpus() == 1;
  const auto wait_out = [&turn, one_cpu](Turn other) {
    Turn seen = other;
    while ((seen = turn.load(std::memory_order_acquire)) == other) {
      if (one_cpu) {
        std::this_thread::yield();
      }
    }
    return seen;
  };
  const std::jthread echo([&turn, wait_out] {
    pin_to_end(false);
    while (wait_out(Turn::caller) == Turn::echo) {
      turn.store(Turn::caller, std::memory_order_release);
    }
  });
  pin_to_end(true);
  wait_out(Turn::echo);
  const double time = time_each(effort, 256, [&] {
    turn.store(Turn::echo, std::memory_order_release);
    wait_out(Turn::echo);
  });
  turn = Turn::over;
  return {time};
}

/// The CPU time of the whole process, less what the submitter spends outside `post` on pacing.
Readings time_trickle(const Shape& shape, const Contender& contender, const Effort& effort) {
  constexpr std::chrono::microseconds interval{200};
  Tally tally(0);
  const auto pools = contender.start(shape.layout());
  const auto cpu_of_workers = [] {
    return cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID);
  };
  const auto run_for = [&](std::chrono::nanoseconds time) {
    const auto tasks = static_cast<std::size_t>(time / interval) + 1;
    tally.expect(tasks, 0);
    auto cpu = -cpu_of_workers();
    auto due = Clock::now();
    for (std::size_t i = 0; i < tasks; ++i) {
      cpu -= cpu_time(CLOCK_THREAD_CPUTIME_ID);
      pools->post(i % shape.lanes, Tick{tally.step(false)});
      cpu += cpu_time(CLOCK_THREAD_CPUTIME_ID);
      due = std::max(due + interval, Clock::now());  // A stall must not turn into a burst.
      std::this_thread::sleep_until(due);
    }
    tally.wait();
    return to_us(cpu + cpu_of_workers()) / static_cast<double>(tasks);
  };
  run_for(effort.time / 2);
  return {run_for(2 * effort.time)};
}

/// A lane of the default size, with its worker blocked and its queue full.
Readings time_refusal(const Effort& effort) {
  Blockage blockage({});
  blockage.fill();
  const bulkhead::Lane lane = blockage.lane();
  Tally tally(0);
  return {time_each(effort, 1024, [&] {
    if (lane.post(Job(Tick{tally.step(false)}))) {
      require(false, "a full lane accepted a task");
    }
  })};
}

Method round_trip(const Shape& shape) {
  return {"round trip " + shape.text(), [shape](const Contender& contender, const Effort& effort) {
            return time_round_trip(shape, contender, effort);
          }};
}

}  // namespace

Method trickle(const Shape& shape) {
  return {"trickle " + shape.text(), [shape](const Contender& contender, const Effort& effort) {
            return time_trickle(shape, contender, effort);
          }};
}

void add_handoff_rows(Suite& suite) {
  suite.rows.push_back(against_peers("run/run().get()", "ns", round_trip({}), ratio_of(10)));
  suite.rows.back().headline = "run(...).get() in a loop";
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 1, 4}}) {
    suite.rows.push_back({"run/run().get() against the hardware, " + shape.text(),
                          "ns",
                          round_trip(shape).of(ours()),
                          {{"a cache line's round trip", {"cache line", time_cache_line}}},
                          cost_within(3)});
  }

  for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 1, 4}, Shape{1, 4, 1}}) {
    suite.rows.push_back(against_peers("trickle/CPU per task, " + shape.text(), "µs",
                                       trickle(shape), cost_within(1.25)));
  }
  suite.rows.back().headline = "CPU for each task at a trickle";

  suite.rows.push_back({"refusal/post to a full lane",
                        "ns",
                        {ours().name, {"refusal", time_refusal}},
                        {bursts({}).baseline("an accepted post, submitter only", 1)},
                        ratio_of(1)});
}

}  // namespace perf
