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
  return [size = 200 * loop_threads(), steps = steps_for(std::chrono::microseconds(10))] {
    tbb::parallel_for(0, size, [steps](int /*index*/) { compute(steps); });
  };
}

Readings time_weighted_loop(const Effort& effort) {
  const int threads = loop_threads();
  const bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = threads}});
  const Job loop = parallel_loop();
  return {time_each(effort, 2, [&] { executor.run(loop, {.weight = threads}).get(); }) / 1e3};
}

Readings time_plain_loop(const Effort& effort) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, loop_threads());
  tbb::task_arena arena(loop_threads());
  const Job loop = parallel_loop();
  return {time_each(effort, 2, [&] { arena.execute(loop); }) / 1e3};
}

}  // namespace

void add_weight_rows(Suite& suite) {
  suite.rows.push_back({"weights/parallel_for of 2 ms on every CPU",
                        "µs",
                        {ours().name, {"weighted loop", time_weighted_loop}},
                        {{"plain oneTBB", {"plain loop", time_plain_loop}}},
                        cost_within(1.1)});
  const Shape shape{1, 1, 4};
  suite.rows.push_back({"weights/weight 2 with no oneTBB call, 1x1x4",
                        "ns",
                        bursts({.shape = shape, .feature = Feature::weight}).of(ours()),
                        {bursts({shape}).baseline("weight 1")},
                        cost_within(2)});
}

}  // namespace perf
