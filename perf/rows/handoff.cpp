// One task at a time: a round trip, and a refusal.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"

#include <sched.h>
#include <bulkhead/bulkhead.hpp>

#include <atomic>
#include <thread>

namespace perf {
namespace {

void time_round_trip(State& state, const Shape& shape, const Contender& contender) {
  const auto pools = contender.start(shape.layout());
  int value = 0;
  time_each(state, [&] {
    const int next = pools->increment(value);
    require(next == ++value, "a future gave the wrong result");
  });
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
void time_cache_line(State& state) {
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
  time_each(state, [&] {
    turn.store(Turn::echo, std::memory_order_release);
    wait_out(Turn::echo);
  });
  turn = Turn::over;
}

/// A lane of the default size, with its worker blocked and its queue full.
void time_refusal(State& state) {
  Blockage blockage({});
  blockage.fill();
  const bulkhead::Lane lane = blockage.lane();
  Tally tally({});
  time_each(state, [&] {
    if (lane.post(Job(Tick{tally.step(false)}))) {
      require(false, "a full lane accepted a task");
    }
  });
}

}  // namespace

void add_handoff_rows() {
  for (const Contender& contender : contenders()) {
    add_timed("run/get/" + contender.name,
              [contender](State& state) { time_round_trip(state, {}, contender); });
  }
  add_timed("run/get,4-workers/bulkhead", [](State& state) {
    time_round_trip(state, {1, 1, 4}, ours());
  });
  add_timed("run/get,4-workers/cache-line-round-trip", time_cache_line);
  add_timed("costs/refusal/bulkhead", time_refusal);
}

}  // namespace perf
