#include <gtest/gtest.h>

#include <sched.h>
#include <any>
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <set>

#include "support/rig.hpp"
#include "support/threads.hpp"
#include "tbb_calls.hpp"

namespace bulkhead::test {
namespace {

/// Runs `test` for tasks of each weight, with own workers, with shared ones and with both.
void for_each_kind_of_task(const std::function<void(const Rig&, const TaskOptions&)>& test) {
  for_each_staffing(3, 200, [&](const Rig& rig) {
    for (const int weight : {1, 2, 3}) {
      SCOPED_TRACE("weight " + std::to_string(weight));
      test(rig, {.weight = weight});
    }
  });
}

TEST(EnqueuedWork, RunsWhileItsTaskWaitsForIt) {
  for_each_kind_of_task([](const Rig& rig, const TaskOptions& options) {
    const auto enqueue_and_wait = [] {
      const Gate gate;
      enqueue_here(gate.task());
      return gate.reached_by(1);
    };
    EXPECT_TRUE(rig.lane.run(enqueue_and_wait, options).get());
  });
}

TEST(EnqueuedWork, OutlivesItsTaskAndAllOfItRuns) {
  for_each_kind_of_task([](const Rig& rig, const TaskOptions& options) {
    constexpr int jobs = 50;
    const Gate gate;
    const Job enqueue_all = [&] {
      for (int job = 0; job < jobs; ++job) {
        enqueue_here(gate.task());
      }
    };
    rig.lane.run(enqueue_all, options).get();
    gate.open();
    EXPECT_TRUE(gate.reached_by(jobs));
  });
}

TEST(EnqueuedWork, RunsWhileALaterTaskWaitsForIt) {
  for_each_kind_of_task([](const Rig& rig, const TaskOptions& options) {
    for (const int later_weight : {1, 3}) {
      const Gate gate;
      gate.open();
      rig.lane.pause();
      must(rig.lane.post(Job([&] { enqueue_here(gate.task()); }), options));
      Future<bool> later =
          rig.lane.run([&] { return gate.reached_by(1); }, {.weight = later_weight});
      rig.lane.resume();
      EXPECT_TRUE(later.get());
    }
  });
}

TEST(FlowGraph, RunsInAnyTask) {
  for_each_kind_of_task([](const Rig& rig, const TaskOptions& options) {
    int calls = 0;
    rig.lane.run(Job([&] { run_flow_graph([&] { ++calls; }, nothing); }), options).get();
    EXPECT_EQ(calls, 1);
  });
}

TEST(FlowGraph, RunsOnAHelperWhileItsTaskWaitsOutsideOneTbb) {
  const Rig rig(2, 0);
  rig.gate.open();
  const Job wait = [&] { EXPECT_TRUE(rig.gate.reached_by(1)); };
  rig.lane.run(Job([&] { run_flow_graph(rig.gate.task(), wait); }), {.weight = 2}).get();
}

TEST(FlowGraph, InAnArenaOfItsOwnRunsWhileItsTaskWaitsOutsideOneTbb) {
  if (available_cpus() == 1) {
    GTEST_SKIP() << "With one CPU, oneTBB gives a flow graph no thread";
  }
  const Rig rig(1, 0);
  rig.gate.open();
  const Job wait = [&] { EXPECT_TRUE(rig.gate.reached_by(1)); };
  const Job graph = [&] { run_flow_graph(rig.gate.task(), wait); };
  rig.lane.run(Job([&] { execute_in_a_new_arena(graph); })).get();
}

/// What `read` gives in the pieces of a loop that takes `weight` threads at once.
std::set<int> seen_in_a_loop(const Lane& lane, int weight, const std::function<int()>& read) {
  Log<int> seen;
  std::atomic<int> arrived = 0;
  const Job piece = [&] {
    seen.add(read());
    ++arrived;
    EXPECT_TRUE(eventually([&] { return arrived == weight; }));
  };
  lane.run(Job([&] { parallel_loop(weight, piece); }), {.weight = weight}).get();
  return seen.distinct();
}

TEST(Helpers, HaveTheTasksContextAndThenTheirOwn) {
  static thread_local int trace = 0;
  Log<int> at_stop;
  Executor executor(
      {.lanes = {{.name = "db", .max_concurrency = 3}},
       .on_worker_stop = [&](const WorkerInfo&) { at_stop.add(trace); },
       .context = {.capture = [] { return std::any(trace); },
                   .restore = [](const std::any& saved) { trace = std::any_cast<int>(saved); }}});
  for (const int id : {7, 8}) {
    trace = id;
    EXPECT_EQ(seen_in_a_loop(executor.lane(0), 3, [] { return trace; }), std::set{id});
  }
  executor.shutdown();
  EXPECT_EQ(at_stop.entries(), std::vector(3, 0));
}

TEST(Helpers, HaveTheFloatingPointSettingsOfTheStartHook) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 3}},
                 .on_worker_start = [](const WorkerInfo&) { std::fesetround(FE_UPWARD); }});
  for (const int weight : {1, 3}) {
    EXPECT_EQ(seen_in_a_loop(rig.lane, weight, std::fegetround), std::set{FE_UPWARD});
    EXPECT_EQ(rig.lane.run(std::fegetround).get(), FE_UPWARD);
  }
}

/// Runs `test` in a new process, in which nothing has used oneTBB yet.
void expect_in_a_new_process(bool (*test)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(test() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(OneTbb, CanBeFinalizedOnceTheExecutorHasShutDown) {
  expect_in_a_new_process([] {
    Executor executor({.lanes = {{.name = "db", .max_concurrency = 2}}, .shared_workers = 1});
    seen_in_a_loop(executor.lane(0), 2, gettid);
    executor.shutdown();
    return finalize_tbb();
  });
}

TEST(OneTbb, KeepsItsOwnThreadsOutOfTheIdleClass) {
  expect_in_a_new_process([] {
    const Rig rig({.lanes = {{.name = "batch", .cpu = CpuClass::background}}});
    Log<int> policies;
    const Job note_policy = [&, wait = rig.gate.task()] {
      policies.add(sched_getscheduler(0));
      wait();
    };
    rig.lane.run(Job([&] { enqueue_in_a_new_arena(note_policy); })).get();
    return rig.gate.reached_by(1) && policies.entries() == std::vector{sched_getscheduler(0)};
  });
}

}  // namespace
}  // namespace bulkhead::test
