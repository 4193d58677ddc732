// What a weight gives a task that calls oneTBB, and costs one that does not.
#include "rows/rows.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <bulkhead/bulkhead.hpp>

namespace perf {
namespace {

/// One for each CPU.
int loop_threads() { return std::max(2, bulkhead::available_cpus()); }

/// 200 steps of 10 µs for each thread, so about 2 ms if all of them help.
Job parallel_loop() {
  return [size = 200 * loop_threads()] {
    tbb::parallel_for(0, size, [](int /*index*/) { compute(std::chrono::microseconds(10)); });
  };
}

void time_weighted_loop(State& state) {
  const int threads = loop_threads();
  const bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = threads}});
  const Job loop = parallel_loop();
  time_each(state, [&] { executor.run(loop, {.weight = threads}).get(); });
}

void time_plain_loop(State& state) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, loop_threads());
  tbb::task_arena arena(loop_threads());
  const Job loop = parallel_loop();
  time_each(state, [&] { arena.execute(loop); });
}

}  // namespace

void add_weight_rows() {
  add_timed("costs/parallel_for/bulkhead", time_weighted_loop);
  add_timed("costs/parallel_for/plain-tbb", time_plain_loop);
  const Shape shape{1, 1, 4};
  add_bursts("costs/weight-2/bulkhead", {.shape = shape, .feature = Feature::weight}, ours());
  add_bursts("costs/weight-2/weight-1", {shape}, ours());
}

}  // namespace perf
