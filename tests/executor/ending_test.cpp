#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

/// Posts a task that posts the next to the other lane, `hops` times over.
void relay(const Executor& executor, int hops, std::atomic<int>& ran) {
  must(executor.lane(static_cast<std::size_t>(hops % 2)).post(Job([&executor, hops, &ran] {
    ++ran;
    if (hops > 1) {
      relay(executor, hops - 1, ran);
    }
  })));
}

/// True once the executor has begun to end.
bool refuses_outsiders(const Lane& lane) {
  return eventually([&] { return lane.try_post(nothing).reason() == Reason::closed; });
}

TEST(Drain, WaitsForFollowUpsInOtherLanesAndStaysOpen) {
  const Rig rig({.partitions = 2});
  for (int hops = 1; hops < 100; ++hops) {
    std::atomic<int> ran = 0;
    relay(rig.executor, hops, ran);
    rig.executor.drain();
    ASSERT_EQ(ran, hops);
  }
}

TEST(Drain, ForATimeSaysWhetherTheWorkEnded) {
  const Rig rig(1, 1);
  EXPECT_TRUE(rig.executor.drain_for(0s));
  EXPECT_TRUE(rig.executor.drain_for(std::chrono::hours::min()));
  rig.occupy();
  EXPECT_FALSE(rig.executor.drain_for(-1s));
  const auto start = Clock::now();
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
  EXPECT_GE(Clock::now() - start, a_moment);
  const BlockedCall waiter([&] { EXPECT_TRUE(rig.executor.drain_for(std::chrono::hours::max())); });
  rig.gate.open();
}

TEST(Drain, OfOneLaneIgnoresTheOthers) {
  const Rig rig({.partitions = 2});
  rig.occupy();
  std::atomic<int> ran = 0;
  const Lane other = rig.executor.lane(1);
  post_many(other, 50, counting(ran));
  other.drain();
  EXPECT_EQ(ran, 50);
}

TEST(Reset, DropsPendingTasksAndStartsTheCountersAgain) {
  Rig rig(2, 3);
  rig.lane.run(nothing).get();
  rig.occupy(2);
  Future<void> pending = rig.lane.run(nothing);
  post_many(rig.lane, 2, nothing);
  EXPECT_FALSE(rig.lane.post(nothing));

  EXPECT_EQ(rig.executor.reset(), 3U);
  EXPECT_EQ(outcome_now(pending), Reason::reset);
  EXPECT_EQ(rig.reported(), std::vector(2, Reason::reset));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .active = 2}));
  EXPECT_EQ(rig.stats().refused_by[Reason::queue_full], 0U);
  EXPECT_EQ(rig.stats().run_time.count(), 0U);

  EXPECT_EQ(fill(rig.lane, rig.gate), 3);
  rig.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 5, .refused = 1, .completed = 5}));
  rig.finish();
}

TEST(Reset, LeavesATaskThatHoldsASlotButHasNotStarted) {
  Rig rig({.lanes = {{.name = "db", .max_concurrency = 2, .workers = 1}}});
  rig.occupy();
  Future<void> holds_a_slot = rig.lane.run(nothing);
  Future<void> pending = rig.lane.run(nothing);
  EXPECT_EQ(rig.executor.reset(), 1U);
  rig.release();
  EXPECT_EQ(outcome(holds_a_slot), Reason::none);
  EXPECT_EQ(outcome(pending), Reason::reset);
}

TEST(Reset, CoversEveryLaneAndMayBeCalledFromATask) {
  Rig rig({.partitions = 2, .each = {.queue_capacity = 4}, .lanes = {{.name = "admin"}}});
  fill(rig.lane, rig.gate);
  fill(rig.executor.lane(1), rig.gate);
  rig.executor.lane("admin").run(Job([&] { EXPECT_EQ(rig.executor.reset(), 8U); })).get();
  rig.finish();
}

TEST(Reset, MakesEveryFutureReadyBeforeItRunsACallback) {
  Rig rig({.partitions = 2});
  const Lane other = rig.executor.lane(1);
  rig.lane.pause();
  other.pause();
  std::vector<Future<void>> later;
  std::size_t ready = 0;
  rig.lane.run(nothing).on_done(
      [&](Future<void>) { ready = std::ranges::count_if(later, &Future<void>::ready); });
  later.push_back(rig.lane.run(nothing));
  later.push_back(other.run(nothing));
  rig.executor.reset();
  EXPECT_EQ(ready, 2U);
}

TEST(Shutdown, RefusesOutsidersAndFinishesWhatWasAcceptedWithItsFollowUps) {
  const NewThreads threads;
  Rig rig({.partitions = 2});
  std::atomic<int> ran = 0;
  rig.occupy();
  relay(rig.executor, 20, ran);
  BlockedCall ending([&] { rig.executor.shutdown(); });
  EXPECT_TRUE(refuses_outsiders(rig.executor.lane(1)));
  rig.gate.open();
  ending.join();
  EXPECT_EQ(ran, 20);
  EXPECT_EQ(rig.failures.size(), 0U);
  EXPECT_TRUE(threads.end());
}

TEST(Shutdown, TakesFollowUpsFromCallbacksButNotFromAnotherExecutorsTasks) {
  Rig rig(1, 5);
  const Rig stranger(1, 5);
  std::atomic<int> ran = 0;
  rig.lane.run(rig.gate.task()).on_done([&](Future<void>) { must(rig.lane.post(counting(ran))); });
  BlockedCall ending([&] { rig.executor.shutdown(); });
  EXPECT_TRUE(refuses_outsiders(rig.lane));
  stranger.lane.run(Job([&] { EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::closed); })).get();
  rig.gate.open();
  ending.join();
  EXPECT_EQ(ran, 1);
}

TEST(Shutdown, IsRepeatableAndEveryCallerWaitsForTheWork) {
  for (int round = 0; round < 20; ++round) {
    Rig rig(2, 100);
    std::atomic<int> ran = 0;
    post_many(rig.lane, 100, counting(ran));
    race(4, [&](int) {
      rig.executor.shutdown();
      EXPECT_EQ(ran, 100);
    });
    rig.executor.dispose();
    rig.executor.drain();
    EXPECT_EQ(rig.executor.reset(), 0U);
    EXPECT_EQ(rig.executor.shutdown(0s).dropped, 0U);
  }
}

TEST(Shutdown, AHandleThatOutlivesItsExecutorRefusesAsClosed) {
  const Lane lane = Rig(2, 5).lane;
  lane.open();
  lane.resume();
  EXPECT_EQ(lane.post(nothing).reason(), Reason::closed);
  EXPECT_EQ(lane.post(nothing, {.wait_for_room = 1h}).reason(), Reason::closed);
  EXPECT_EQ(outcome(lane.try_run(nothing).value()), Reason::closed);
  EXPECT_EQ(outcome(lane.acquire()), Reason::closed);
  EXPECT_FALSE(lane.try_acquire());
  lane.drain();
  EXPECT_EQ(lane.name(), "db");
  EXPECT_EQ(lane.active() + lane.pending(), 0U);
}

TEST(Dispose, DropsWhatHasNotStartedRefusesFollowUpsAndWaitsForTheRest) {
  Rig rig({.lanes = {{.name = "db", .max_concurrency = 2, .workers = 1}}});
  Future<void> running = rig.lane.run(Job([&, wait = rig.gate.task()] {
    wait();
    EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::closed);
  }));
  ASSERT_TRUE(rig.gate.reached_by(1));
  Future<void> holds_a_slot = rig.lane.run(nothing);
  pid_t disposer = 0;
  must(rig.lane.post(holding(on_destruction([&] { EXPECT_EQ(gettid(), disposer); }))));

  BlockedCall ending([&] {
    disposer = gettid();
    rig.executor.dispose();
  });
  EXPECT_EQ(outcome(holds_a_slot), Reason::closed);
  rig.gate.open();
  ending.join();
  EXPECT_EQ(outcome_now(running), Reason::none);
  EXPECT_EQ(rig.reported(), std::vector{Reason::closed});
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .refused = 1, .completed = 1, .dropped = 2}));
}

TEST(Dispose, CutsShortAShutdownThatIsUnderWay) {
  Rig rig(1, 5);
  rig.occupy();
  Future<void> pending = rig.lane.run(nothing);
  const BlockedCall patient([&] { rig.executor.shutdown(); });
  const BlockedCall hasty([&] { rig.executor.dispose(); });
  EXPECT_EQ(outcome(pending), Reason::closed);
  rig.gate.open();
}

TEST(Grace, ThatIsLongEnoughIsAnOrdinaryShutdown) {
  Rig rig({.partitions = 2});
  std::atomic<int> ran = 0;
  relay(rig.executor, 50, ran);
  const ShutdownReport report = rig.executor.shutdown(std::chrono::hours::max());
  EXPECT_EQ(ran, 50);
  EXPECT_EQ(report.dropped, 0U);
  EXPECT_TRUE(report.stuck.empty());
}

TEST(Grace, ThatRunsOutDropsWhatHasNotStartedAndNamesTheStuckLanes) {
  for (const Duration grace : {Duration(-1s), Duration(0s), Duration(a_moment)}) {
    Rig rig({.lanes = {{.name = "db"}, {.name = "idle"}}});
    rig.occupy();
    Future<void> pending = rig.lane.run(nothing);
    post_many(rig.lane, 2, nothing);
    const auto start = Clock::now();
    const ShutdownReport report = rig.executor.shutdown(grace);
    EXPECT_GE(Clock::now() - start, std::chrono::nanoseconds(grace));
    EXPECT_EQ(report.dropped, 3U);
    EXPECT_EQ(report.stuck, std::vector<std::string>{"db"});
    EXPECT_EQ(outcome_now(pending), Reason::closed);
    EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::closed);
  }
}

TEST(Grace, ThatRunsOutAsksRunningTasksToStopAndTheDestructorStillWaits) {
  auto rig = std::make_unique<Rig>(2, 0);
  const Gate gate;
  std::atomic<int> stopped = 0;
  const std::function<void(std::stop_token)> task = [&](const std::stop_token& token) {
    gate.task()();
    stopped += token.stop_requested() ? 1 : 0;
  };
  must(rig->lane.post(task));
  must(rig->lane.post(task, {.stop = std::stop_source().get_token(), .timeout = 1h}));
  ASSERT_TRUE(gate.reached_by(2));
  EXPECT_EQ(rig->executor.shutdown(0s).stuck.size(), 1U);
  BlockedCall destructor([&] { rig.reset(); });
  gate.open();
  destructor.join();
  EXPECT_EQ(stopped, 2);
}

TEST(Grace, ThatRunsOutNamesALaneThatIsStuckInACallback) {
  Rig rig(1, 1);
  rig.lane.pause();
  rig.lane.run(nothing).on_done([wait = rig.gate.task()](Future<void>) { wait(); });
  rig.lane.resume();
  ASSERT_TRUE(rig.gate.reached_by(1));
  EXPECT_EQ(rig.executor.shutdown(0s).stuck, std::vector<std::string>{"db"});
}

TEST(Destructor, FromItsOwnTaskReturnsAtOnceAndTheThreadsFinishTheWork) {
  for (const int shared : {0, 1}) {
    const NewThreads threads;
    std::atomic<int> ran = 0;
    auto executor = std::make_unique<Executor>(
        Options{.lanes = {{.name = "db", .workers = 1 - shared}}, .shared_workers = shared});
    const Lane lane = executor->lane(0);
    lane.pause();
    must(lane.post(Job([&] {
      executor.reset();
      EXPECT_EQ(ran, 0);
    })));
    post_many(lane, 10, counting(ran));
    lane.resume();
    EXPECT_TRUE(threads.end());
    EXPECT_EQ(ran, 10);
    EXPECT_EQ(lane.post(nothing).reason(), Reason::closed);
  }
}

TEST(Destructor, MayRunWhenATaskThatExpiresHeldTheLastReference) {
  const NewThreads threads;
  auto executor = std::make_shared<Executor>();
  const Lane lane = executor->lane(0);
  lane.pause();
  Future<void> future = lane.run(holding(std::move(executor)), {.max_wait = 1ms});
  EXPECT_EQ(outcome(future), Reason::expired);
  EXPECT_TRUE(threads.end());
}

TEST(Destructor, MayRunInTheCallbackOfAnyEnding) {
  for (const Reason way : {Reason::none, Reason::reset, Reason::cancelled, Reason::expired}) {
    const NewThreads threads;
    const std::stop_source source;
    auto owner = std::make_unique<Executor>();
    Executor& executor = *owner;
    {
      const Permit permit = executor.lane(0).try_acquire().value();
      const Duration max_wait = way == Reason::expired ? Duration(a_moment) : Duration(1h);
      Future<void> future =
          executor.lane(0).run(nothing, {.stop = source.get_token(), .max_wait = max_wait});
      future.on_done(
          [way, owner = std::move(owner)](Future<void> done) { EXPECT_EQ(outcome(done), way); });
      if (way == Reason::reset) {
        executor.reset();
      } else if (way == Reason::cancelled) {
        source.request_stop();
      }
      EXPECT_TRUE(way == Reason::none || threads.end());
    }
    EXPECT_TRUE(threads.end());
  }
}

TEST(Destructor, FromATaskLetsAThreadThatIsAlreadyInDrainReturn) {
  const NewThreads threads;
  for (int round = 0; round < 20; ++round) {
    auto owner = std::make_unique<Executor>();
    const Executor& executor = *owner;
    const Gate gate;
    must(executor.post(Job([&owner, wait = gate.task()] {
      wait();
      owner.reset();
    })));
    const BlockedCall drainer([&] { executor.drain(); });
    gate.open();
  }
  EXPECT_TRUE(threads.end());
}

}  // namespace
}  // namespace bulkhead::test
