// Fair lanes together with cancellation, time limits, weights, live limits and shutdown.

#include <optional>
#include <stop_token>
#include <string>

#include "fair_lane.hpp"

namespace bulkhead::test {
namespace {

TEST(FairMixes, AStrandGoesOnWhenItsHeadIsCancelledOrExpires) {
  for (const bool head_holds_slot : {false, true}) {
    for (const Reason reason : {Reason::cancelled, Reason::expired}) {
      ManualExecutor executor(one_fair_lane(1, 20));
      const Lane lane = executor.lane(0);
      std::optional<Permit> other = head_holds_slot ? std::nullopt : lane.try_acquire("other");
      std::stop_source stop;
      Log<int> order;
      Future<void> head =
          lane.run("key", order.task(0), {.stop = stop.get_token(), .max_wait = 1s, .strand = 1});
      must(lane.post("key", order.task(1), {.strand = 1}));
      must(lane.post("key", order.task(2), {.priority = 5, .strand = 1}));
      if (reason == Reason::cancelled) {
        stop.request_stop();
      } else {
        executor.advance(1s);
      }
      EXPECT_EQ(outcome_now(head), reason);
      other.reset();
      executor.run_ready();
      EXPECT_EQ(order.entries(), (std::vector{1, 2}));
      EXPECT_TRUE(lane.keys().empty());
    }
  }
}

TEST(FairMixes, AStrandWaitsForABodyThatHasOverrunItsTimeout) {
  for (const int spares : {0, 1}) {
    Options options = one_fair_lane(4, 20);
    options.lanes[0].spare_workers = spares;
    const Rig rig(options);
    // The timeout counts from the start, so the body does reach the gate.
    Future<void> head = rig.lane.run("key", rig.gate.task(), {.timeout = 1ms, .strand = 1});
    Future<void> next = rig.lane.run("key", nothing, {.strand = 1});
    EXPECT_EQ(outcome(head), Reason::timed_out);
    EXPECT_EQ(outcome(rig.lane.run("key", nothing, {.strand = 2})), Reason::none);
    EXPECT_EQ(outcome(rig.lane.run("other", nothing, {.weight = 3 + spares})), Reason::none);
    EXPECT_FALSE(next.ready());
    rig.release();
    EXPECT_EQ(outcome(next), Reason::none);
    expect_as_new(rig.lane);
  }
}

TEST(FairMixes, AHeavyTaskThatWasPassedOverGetsTheSlotsThatASpareFrees) {
  Options options = one_fair_lane(4, 20);
  options.lanes[0].spare_workers = 1;
  ManualExecutor executor(options);
  const Lane lane = executor.lane(0);
  Future<Permit> heavy;
  const auto hang = [&] {
    heavy = lane.acquire("heavy", {.weight = 4});
    executor.advance(9s);
    EXPECT_FALSE(heavy.ready());
    executor.advance(2s);
    EXPECT_TRUE(heavy.ready());
  };
  must(lane.post("hung", hang, {.timeout = 10s}));
  EXPECT_EQ(executor.run_ready(), 1U);
}

TEST(FairMixes, AHeavyTaskStartsAmongLightKeysThatNeverLeaveASlotFree) {
  ManualExecutor executor(one_fair_lane(4, 100));
  const Lane lane = executor.lane(0);
  int keys = 0;
  const auto refill = [&] {
    while (lane.pending() < 10) {
      must(lane.post(++keys, [&] { executor.advance(1ms); }));
    }
  };
  refill();
  const Future<void> heavy = lane.run("heavy", nothing, {.weight = 4});
  for (; !heavy.ready() && keys < 1000; refill()) {
    ASSERT_TRUE(executor.run_one());
  }
  EXPECT_LT(keys, 40);
}

TEST(FairMixes, LoweringLimitsDropsOnlyWhatCanNeverRunAndItsStrandGoesOn) {
  ManualExecutor executor(one_fair_lane(4, 20));
  const Lane lane = executor.lane(0);
  lane.pause();
  Future<void> heavy = lane.run("key", nothing, {.weight = 3, .strand = 1});
  for (int task = 0; task < 5; ++task) {
    must(lane.post("key", nothing, {.strand = 1}));
  }
  lane.set_limits({.max_concurrency = 2, .queue_capacity = 1});
  EXPECT_EQ(outcome_now(heavy), Reason::bad_weight);
  EXPECT_EQ(lane.post("other", nothing).reason(), Reason::queue_full);
  lane.resume();
  EXPECT_EQ(executor.run_ready(), 5U);
}

TEST(FairMixes, AKeyAtItsLimitGoesOnWhenTheLimitRisesOrItsHeavyTaskLeaves) {
  Options options = one_fair_lane(8, 20, {.max_concurrency = 2});
  ManualExecutor executor(options);
  const Lane lane = executor.lane(0);
  std::stop_source stop;
  const Future<Permit> first = lane.acquire("key");
  const Future<Permit> heavy = lane.acquire("key", {.weight = 2, .stop = stop.get_token()});
  const Future<Permit> second = lane.acquire("key");
  const Future<Permit> third = lane.acquire("key");
  EXPECT_FALSE(second.ready());
  stop.request_stop();
  EXPECT_TRUE(second.ready());
  EXPECT_FALSE(third.ready());
  options.lanes[0].per_key.max_concurrency = 3;
  executor.reconfigure(options);
  EXPECT_TRUE(third.ready());
}

TEST(FairMixes, ShutdownRunsStrandsInOrderAndDropsWhatItsGraceLeaves) {
  ManualExecutor executor(one_fair_lane(4, 40));
  const Lane lane = executor.lane(0);
  Log<int> order;
  for (int task = 0; task < 10; ++task) {
    const auto take_a_second = [&, task] {
      order.add(task);
      executor.advance(1s);
    };
    must(lane.post("key", take_a_second, {.strand = 1}));
  }
  lane.pause();
  EXPECT_EQ(executor.shutdown(2500ms).dropped, 7U);
  EXPECT_EQ(order.entries(), (std::vector{0, 1, 2}));
  EXPECT_TRUE(lane.keys().empty());
}

TEST(FairMixes, AFailureNamesItsKeyAndLabel) {
  Options options = one_fair_lane(1, 20);
  Log<std::string> named;
  options.on_error = [&](const Failure& failure) { named.add(failure.key + '/' + failure.label); };
  ManualExecutor executor(options);
  const Lane lane = executor.lane(0);
  must(lane.post(std::string(100, 'k'), throwing, {.label = "threw"}));
  must(lane.post(7, nothing, {.max_wait = 1s, .label = "expired"}));
  must(lane.post("slow", [&] { executor.advance(2s); }, {.timeout = 1s, .label = "timed out"}));
  executor.advance(1s);
  executor.run_ready();
  EXPECT_EQ(named.entries(), (std::vector<std::string>{"7/expired", std::string(64, 'k') + "/threw",
                                                       "slow/timed out"}));
}

}  // namespace
}  // namespace bulkhead::test
