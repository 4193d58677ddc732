#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <stop_token>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

/// How the call ends when a task of the lane makes it.
Reason from_a_task(const Lane& lane, const Job& call, const TaskOptions& options = {}) {
  return outcome(lane.run(call, options));
}

std::vector<Job> calls_that_wait_for_all(Rig& rig) {
  return {[&] { rig.executor.drain(); },      [&] { rig.executor.drain_for(1h); },
          [&] { rig.lane.drain(); },          [&] { rig.executor.shutdown(); },
          [&] { rig.executor.shutdown(1h); }, [&] { rig.executor.dispose(); }};
}

TEST(WouldDeadlock, DrainAndShutdownFromATaskThrowAndChangeNothing) {
  for_each_staffing(2, 2, [](Rig& rig) {
    for (const Job& call : calls_that_wait_for_all(rig)) {
      EXPECT_EQ(from_a_task(rig.lane, call), Reason::would_deadlock);
    }
    rig.finish();
  });
}

TEST(WouldDeadlock, DrainAndShutdownFromACallbackThrowWhicheverThreadRunsIt) {
  Rig rig(1, 5);
  Log<Reason> thrown;
  const auto callback = [&](Future<void>) {
    for (const Job& call : calls_that_wait_for_all(rig)) {
      thrown.add(reason_thrown_by(call));
    }
  };
  rig.occupy();
  rig.lane.run(nothing).on_done(callback);
  rig.executor.reset();
  const std::stop_source source;
  rig.lane.run(nothing, {.stop = source.get_token()}).on_done(callback);
  source.request_stop();
  rig.lane.run(nothing).on_done(callback);
  rig.finish();
  EXPECT_EQ(thrown.entries(), std::vector(18, Reason::would_deadlock));
}

TEST(WouldDeadlock, ATaskMayEndAnotherExecutor) {
  const Rig rig(1, 0);
  Rig other(1, 0);
  for (const Job& call : calls_that_wait_for_all(other)) {
    EXPECT_EQ(from_a_task(rig.lane, call), Reason::none);
  }
}

TEST(WouldDeadlock, AnUntimedWaitForATaskThatNeedsTheCallersSlotThrowsAndKeepsTheFuture) {
  for_each_staffing(1, 5, [](Rig& rig) {
    std::optional<Future<void>> inner;
    const Job nested = [&] {
      inner = rig.lane.run(nothing);
      EXPECT_FALSE(inner->wait_for(1ms));
      inner->get();
    };
    EXPECT_EQ(from_a_task(rig.lane, nested), Reason::would_deadlock);
    EXPECT_EQ(outcome(inner.value()), Reason::none);
  });
}

TEST(WouldDeadlock, DependsOnBothWeights) {
  const Rig rig(4, 5);
  const auto nested = [&](int outer, int inner) {
    return from_a_task(rig.lane, [&] { rig.lane.run(nothing, {.weight = inner}).get(); },
                       {.weight = outer});
  };
  EXPECT_EQ(nested(1, 3), Reason::none);
  EXPECT_EQ(nested(2, 2), Reason::none);
  EXPECT_EQ(nested(3, 1), Reason::none);
  EXPECT_EQ(nested(1, 4), Reason::would_deadlock);
  EXPECT_EQ(nested(3, 2), Reason::would_deadlock);
}

TEST(WouldDeadlock, SoDoesAWaitBehindAHeavyTaskThatNeedsTheCallersSlot) {
  const Rig rig(3, 5);
  const Job nested = [&] {
    must(rig.lane.post(nothing, {.weight = 3}));
    rig.lane.run(nothing).get();
  };
  EXPECT_EQ(from_a_task(rig.lane, nested), Reason::would_deadlock);
}

TEST(WouldDeadlock, SoDoesAWaitThatNeedsTheLanesOnlyWorker) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 2, .workers = 1}}});
  EXPECT_EQ(from_a_task(rig.lane, [&] { rig.lane.run(nothing).get(); }), Reason::would_deadlock);
  EXPECT_EQ(from_a_task(rig.lane, [&] { (void)rig.lane.acquire().get(); }), Reason::none);
}

TEST(WouldDeadlock, SoDoesAWaitForAPermitThatNeedsTheCallersSlot) {
  const Rig rig(1, 5);
  EXPECT_EQ(from_a_task(rig.lane, [&] { (void)rig.lane.acquire().get(); }), Reason::would_deadlock);
  rig.finish();
}

TEST(WouldDeadlock, AWaitForAnotherLaneOrForAFinishedTaskIsFine) {
  const Rig rig({.partitions = 2});
  Future<void> earlier = rig.lane.run(nothing);
  EXPECT_EQ(from_a_task(rig.lane, [&] { earlier.get(); }), Reason::none);
  EXPECT_EQ(from_a_task(rig.lane, [&] { rig.executor.lane(1).run(nothing).get(); }), Reason::none);
}

TEST(WouldDeadlock, ACallbackThatWaitsForItsLanesOnlyWorkerThrowsAndOneWithASiblingDoesNot) {
  for (const int slots : {1, 2}) {
    const Rig rig(slots, 5);
    Log<Reason> thrown;
    rig.lane.run(rig.gate.task()).on_done([&](Future<void>) {
      thrown.add(reason_thrown_by([&] { rig.lane.run(nothing).get(); }));
    });
    rig.finish();
    EXPECT_EQ(thrown.entries(), std::vector{slots == 1 ? Reason::would_deadlock : Reason::none});
  }
}

TEST(WouldDeadlock, WhenEveryWorkerWaitsForItsOwnLaneTheLastThrowsAndTheRestGoOn) {
  const Rig rig(3, 5);
  Log<Reason> thrown;
  post_many(rig.lane, 3, [&, wait = rig.gate.task()] {
    wait();
    thrown.add(reason_thrown_by([&] { rig.lane.run(nothing).get(); }));
  });
  ASSERT_TRUE(rig.gate.reached_by(3));
  rig.finish();
  EXPECT_EQ(std::ranges::count(thrown.entries(), Reason::would_deadlock), 1);
}

TEST(WouldDeadlock, NestedWaitsWorkUpToTheLanesSlotsAndThrowBeyond) {
  for_each_staffing(3, 5, [](Rig& rig) {
    const std::function<void(int)> nest = [&](int depth) {
      if (depth > 0) {
        rig.lane.run(Job([&nest, depth] { nest(depth - 1); })).get();
      }
    };
    for (int round = 0; round < 20; ++round) {
      EXPECT_EQ(from_a_task(rig.lane, [&] { nest(2); }), Reason::none);
      EXPECT_EQ(from_a_task(rig.lane, [&] { nest(3); }), Reason::would_deadlock);
      rig.lane.drain();
    }
  });
}

TEST(WouldDeadlock, IsNotThrownBesideATaskWhoseOwnWaitWillRunOut) {
  const Rig rig(2, 1);
  const Gate queue_is_full;
  std::atomic<pid_t> impatient = 0;
  must(rig.lane.post(Job([&, wait = queue_is_full.task()] {
    wait();
    impatient = gettid();
    (void)rig.lane.post(nothing, {.wait_for_room = 5 * a_moment});
  })));
  const Job waits_for_the_queued_task = [&] {
    Future<void> queued = rig.lane.run(nothing);
    queue_is_full.open();
    EXPECT_TRUE(eventually([&] { return is_asleep(impatient); }));
    queued.get();
  };
  EXPECT_EQ(from_a_task(rig.lane, waits_for_the_queued_task), Reason::none);
  rig.finish();
}

TEST(WouldDeadlock, NeitherATaskNorACallbackMayDrainAnotherLane) {
  Rig rig({.partitions = 2});
  const Lane other = rig.executor.lane(1);
  EXPECT_EQ(from_a_task(rig.lane, [&] { other.drain(); }), Reason::would_deadlock);
  rig.lane.pause();
  other.pause();
  Reason thrown = Reason::none;
  rig.lane.run(nothing).on_done(
      [&](Future<void>) { thrown = reason_thrown_by([&] { other.drain(); }); });
  must(other.post(nothing));
  rig.executor.reset();
  EXPECT_EQ(thrown, Reason::would_deadlock);
}

TEST(WouldDeadlock, ATasksStopCallbackCannotDrain) {
  for (const bool by_grace : {false, true}) {
    Rig rig(1, 0);
    const std::stop_source source;
    Reason thrown = Reason::none;
    const std::function<void(std::stop_token)> task = [&,
                                                       wait = rig.gate.task()](const auto& token) {
      const std::stop_callback callback(
          token, [&] { thrown = reason_thrown_by([&] { rig.executor.drain_for(0s); }); });
      wait();
    };
    must(rig.lane.post(task, {.stop = source.get_token()}));
    ASSERT_TRUE(rig.gate.reached_by(1));
    by_grace ? (void)rig.executor.shutdown(0s) : (void)source.request_stop();
    EXPECT_EQ(thrown, Reason::would_deadlock);
    rig.release();
  }
}

}  // namespace
}  // namespace bulkhead::test
