#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"
#include "tbb_calls.hpp"

namespace bulkhead::test {
namespace {

/// The threads that take part in a oneTBB loop. Its pieces wait until `expected` threads have
/// joined, and then linger, so that one thread too many would show.
std::set<pid_t> threads_in_a_loop(std::size_t expected) {
  Log<pid_t> threads;
  parallel_loop(64, [&] {
    threads.add(gettid());
    if (!testing::Test::HasFailure()) {
      EXPECT_TRUE(eventually([&] { return threads.distinct().size() >= expected; }));
    }
    std::this_thread::sleep_for(200us);
  });
  return threads.distinct();
}

/// A lane of four slots that knows its own workers, beside an idle lane and idle shared workers.
class ParallelTask : public testing::Test {
 protected:
  void expect_loop_on(std::size_t count, int weight) const {
    const std::set<pid_t> threads =
        rig.lane.run([count] { return threads_in_a_loop(count); }, {.weight = weight}).get();
    EXPECT_EQ(threads.size(), count);
    EXPECT_TRUE(std::ranges::includes(own_workers.distinct(), threads));
  }

  Log<pid_t> own_workers;
  const Rig rig{
      {.lanes = {{.name = "db", .max_concurrency = 4}, {.name = "idle", .max_concurrency = 2}},
       .shared_workers = 2,
       .on_worker_start = [this](const WorkerInfo& worker) {
         if (worker.lane == "db") {
           own_workers.add(gettid());
         }
       }}};
};

TEST_F(ParallelTask, OfWeightOneStaysOnOneThread) { expect_loop_on(1, 1); }

TEST_F(ParallelTask, UsesAsManyOfItsLanesOwnWorkersAsItsWeightAndNoOtherThread) {
  for (const int weight : {2, 4, 3, 1}) {
    expect_loop_on(static_cast<std::size_t>(weight), weight);
  }
}

TEST_F(ParallelTask, GetsWouldDeadlockInAHelperThatWaitsForTheTasksOwnSlots) {
  for (const Lane& awaited : {rig.lane, rig.executor.lane("idle")}) {
    Log<Reason> waits;
    const Job needs_db = [&] { rig.lane.run(nothing).get(); };
    const Job task = [&] {
      const pid_t leader = gettid();
      std::atomic<bool> has_helper = false;
      parallel_loop(2, [&] {
        if (gettid() != leader && !has_helper.exchange(true)) {
          waits.add(reason_thrown_by([&] { awaited.run(needs_db).get(); }));
        }
        EXPECT_TRUE(eventually([&] { return has_helper.load(); }));
      });
    };
    EXPECT_EQ(outcome(rig.lane.run(task, {.weight = 4})), Reason::none);
    rig.release();
    EXPECT_EQ(waits.entries(), std::vector{Reason::would_deadlock});
  }
}

TEST_F(ParallelTask, GivesItsHelpersBackWhenItEndsOrThrows) {
  expect_loop_on(4, 4);
  const Job fails = [] {
    threads_in_a_loop(4);
    throw TaskError();
  };
  EXPECT_EQ(outcome(rig.lane.run(fails, {.weight = 4})), Reason::threw);
  rig.occupy(4);
  rig.finish();
}

TEST_F(ParallelTask, LeavesAWorkerForEveryOtherSlotAndLendsNoHelperToItsNeighbour) {
  must(rig.lane.post(Job([wait = rig.gate.task()] {
                       threads_in_a_loop(3);
                       wait();
                     }),
                     {.weight = 3}));
  ASSERT_TRUE(rig.gate.reached_by(1));
  expect_loop_on(1, 1);
}

TEST_F(ParallelTask, TwoAtOnceShareNoThread) {
  std::array<std::set<pid_t>, 2> loops;
  for (std::set<pid_t>& loop : loops) {
    must(rig.lane.post(Job([&loop, wait = rig.gate.task()] {
                         loop = threads_in_a_loop(2);
                         wait();
                       }),
                       {.weight = 2}));
  }
  ASSERT_TRUE(rig.gate.reached_by(2));
  rig.release();
  loops[0].merge(loops[1]);
  EXPECT_EQ(loops[0], own_workers.distinct());
  EXPECT_TRUE(loops[1].empty());
}

TEST(ParallelTaskOnASharedWorker, RecruitsNoOtherThread) {
  const Rig rig(
      {.lanes = {{.name = "db", .max_concurrency = 4, .workers = 0}}, .shared_workers = 4});
  rig.lane.run(Job([] { EXPECT_EQ(threads_in_a_loop(1), std::set{gettid()}); }), {.weight = 4})
      .get();
}

TEST(ParallelTaskInALaneShortOfWorkers, TakesNoWorkerThatAnotherSlotCouldNeed) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 4, .workers = 3}}});
  rig.lane.run(Job([] { EXPECT_EQ(threads_in_a_loop(2).size(), 2U); }), {.weight = 3}).get();
}

TEST(ParallelTaskThatOverruns, GivesItsHelpersBackWithItsSlots) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 4, .spare_workers = 1}}});
  for (const Duration timeout : {Duration(0s), Duration(a_moment)}) {
    const Gate gate;
    EXPECT_EQ(outcome(rig.lane.run(gate.task(), {.weight = 4, .timeout = timeout})),
              Reason::timed_out);
    post_many(rig.lane, 4, gate.task());
    EXPECT_TRUE(gate.reached_by(5));
    gate.open();
    rig.lane.drain();
  }
}

TEST_F(ParallelTask, AHelperThatWaitsForTheLaneItsTaskFillsIsToldWouldDeadlock) {
  Log<Reason> thrown;
  const Job task = [&, meet = rig.gate.task()] {
    parallel_loop(2, [&] {
      meet();
      thrown.add(reason_thrown_by([&] { rig.lane.run(nothing).get(); }));
    });
  };
  must(rig.lane.post(task, {.weight = 4}));
  ASSERT_TRUE(rig.gate.reached_by(2));
  rig.release();
  EXPECT_EQ(thrown.entries(), std::vector(2, Reason::would_deadlock));
}

}  // namespace
}  // namespace bulkhead::test
