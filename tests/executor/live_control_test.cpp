#include <gtest/gtest.h>

#include <atomic>
#include <stop_token>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

Options one_slot_that_may_grow() {
  return {.lanes = {{.name = "db",
                     .queue_capacity = 3,
                     .max_concurrency_ceiling = 4,
                     .queue_capacity_ceiling = 10}}};
}

TEST(SetLimits, MoreSlotsStartWaitingTasksAtOnce) {
  const Rig rig(one_slot_that_may_grow());
  EXPECT_EQ(fill(rig.lane, rig.gate), 4);
  rig.lane.set_limits({.max_concurrency = 4});
  EXPECT_EQ(rig.lane.pending(), 0U);
  EXPECT_TRUE(rig.gate.reached_by(4));
  EXPECT_EQ(rig.lane.queue_capacity(), 3);
  rig.finish();
}

TEST(SetLimits, MorePlacesAreThereAtOnce) {
  const Rig rig(one_slot_that_may_grow());
  fill(rig.lane, rig.gate);
  rig.lane.set_limits({.queue_capacity = 10});
  EXPECT_EQ(fill(rig.lane, rig.gate), 7);
  EXPECT_EQ(rig.stats().queue_capacity, 10);
  rig.finish();
}

TEST(SetLimits, FewerSlotsLeaveActiveTasksAndHoldBackTheNext) {
  for_each_staffing(3, 5, [](Rig& rig) {
    rig.occupy(3);
    Future<void> next = rig.lane.run(nothing);
    rig.lane.set_limits({.max_concurrency = 1});
    EXPECT_EQ(rig.lane.active(), 3U);
    rig.gate.let_one_through();
    rig.gate.let_one_through();
    ASSERT_TRUE(eventually([&] { return rig.lane.active() == 1; }));
    EXPECT_FALSE(next.wait_for(a_moment));
    rig.finish();
    EXPECT_EQ(outcome(next), Reason::none);
  });
}

TEST(SetLimits, FewerPlacesLoseNoWaitingTask) {
  const Rig rig(1, 5);
  fill(rig.lane, rig.gate);
  rig.lane.set_limits({.queue_capacity = 0});
  EXPECT_TRUE(rig.lane.is_full());
  EXPECT_EQ(rig.lane.pending(), 5U);
  rig.release();
  EXPECT_EQ(rig.counts().completed, 6U);
  rig.finish();
}

TEST(SetLimits, DropsAWaitingTaskThatIsNowTooHeavyEverToRun) {
  const Rig rig(4, 5);
  rig.occupy(1, {.weight = 4});
  Future<void> heavy = rig.lane.run(nothing, {.weight = 3});
  Future<void> light = rig.lane.run(nothing, {.weight = 2});
  Future<Permit> heavy_permit = rig.lane.acquire({.weight = 4});
  rig.lane.set_limits({.max_concurrency = 2});
  EXPECT_EQ(outcome_now(heavy), Reason::bad_weight);
  EXPECT_EQ(outcome_now(heavy_permit), Reason::bad_weight);
  EXPECT_EQ(rig.lane.post(nothing, {.weight = 3}).reason(), Reason::bad_weight);
  rig.finish();
  EXPECT_EQ(outcome(light), Reason::none);
}

TEST(SetLimits, ABadValueIsNamedAndChangesNothing) {
  const Rig rig(one_slot_that_may_grow());
  const auto complaint = [&](int slots, int places) {
    return message_thrown_by<std::invalid_argument>([&] { rig.lane.set_limits({slots, places}); });
  };
  EXPECT_TRUE(mentions(complaint(0, 5), {"db", "max_concurrency", "0"}));
  EXPECT_TRUE(mentions(complaint(5, 6), {"db", "max_concurrency", "5"}));
  EXPECT_TRUE(mentions(complaint(2, -1), {"db", "queue_capacity", "-1"}));
  EXPECT_TRUE(mentions(complaint(2, 11), {"db", "queue_capacity", "11"}));
  EXPECT_EQ(fill(rig.lane, rig.gate), 4);
}

TEST(SetLimits, TheCeilingsDefaultToTheStartingValues) {
  const Rig rig(2, 3);
  rig.lane.set_limits({1, 0});
  rig.lane.set_limits({2, 3});
  EXPECT_THROW(rig.lane.set_limits({.max_concurrency = 3}), std::invalid_argument);
  EXPECT_THROW(rig.lane.set_limits({.queue_capacity = 4}), std::invalid_argument);
  rig.finish();
}

TEST(Pause, HoldsTheQueueWhichStillFillsAndResumeReleasesItInOrder) {
  for_each_staffing(1, 3, [](Rig& rig) {
    Log<int> order;
    rig.lane.pause();
    rig.lane.pause();
    EXPECT_EQ(rig.lane.try_post(nothing).reason(), Reason::no_slot);
    EXPECT_FALSE(rig.lane.try_acquire());
    for (int index = 0; index < 3; ++index) {
      must(rig.lane.post(order.task(index)));
    }
    EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::queue_full);
    EXPECT_FALSE(rig.executor.drain_for(a_moment));
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .refused = 3, .pending = 3}));
    EXPECT_TRUE(rig.stats().paused);
    rig.lane.resume();
    rig.lane.resume();
    rig.finish();
    EXPECT_EQ(order.entries(), (std::vector{0, 1, 2}));
  });
}

TEST(Pause, LetsActiveTasksGoOnButGivesTheirSlotsToNobody) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 2, .workers = 1}}});
  rig.occupy();
  Future<void> holds_a_slot = rig.lane.run(nothing);
  const Future<void> pending = rig.lane.run(nothing);
  rig.lane.pause();
  rig.gate.open();
  EXPECT_EQ(outcome(holds_a_slot), Reason::none);
  EXPECT_FALSE(pending.wait_for(a_moment));
}

TEST(Pause, SurvivesNewLimitsAndResetAndStopsNoClock) {
  Rig rig(one_slot_that_may_grow());
  rig.lane.pause();
  rig.lane.set_limits({.max_concurrency = 3});
  rig.executor.reset();
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = a_moment})), Reason::expired);
  rig.lane.resume();
  rig.finish();
}

TEST(Pause, EndsAtShutdown) {
  Rig rig(1, 3);
  rig.lane.pause();
  Future<void> pauses_again = rig.lane.run(Job([&] { rig.lane.pause(); }));
  Future<void> last = rig.lane.run(nothing);
  rig.executor.shutdown();
  EXPECT_EQ(outcome_now(pauses_again), Reason::none);
  EXPECT_EQ(outcome_now(last), Reason::none);
}

TEST(Close, RefusesNewWorkInThatLaneUntilOpenAndRunsWhatWasAccepted) {
  const Rig rig({.partitions = 2});
  rig.occupy();
  Future<void> accepted =
      rig.lane.run(Job([&] { EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::closed); }));
  rig.lane.close();
  EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::closed);
  EXPECT_EQ(outcome(rig.lane.acquire()), Reason::closed);
  EXPECT_EQ(outcome(rig.executor.lane(1).run(nothing)), Reason::none);
  EXPECT_TRUE(rig.stats().closed);
  rig.release();
  EXPECT_EQ(outcome(accepted), Reason::none);
  EXPECT_FALSE(rig.lane.try_acquire());
  rig.lane.open();
  EXPECT_FALSE(rig.stats().closed);
  rig.finish();
}

TEST(LiveControl, UnderLoadLosesNothingAndKeepsTheOrder) {
  const Rig rig(1, 16);
  std::vector<int> ran;
  {
    const std::jthread controller([&](const std::stop_token& stop) {
      for (int step = 0; !stop.stop_requested(); ++step) {
        rig.lane.pause();
        rig.lane.set_limits({.queue_capacity = step % 17});
        rig.lane.resume();
        std::this_thread::yield();
      }
    });
    for (int place = 0; place < 3000; ++place) {
      must(
          rig.lane.post(Job([&ran, place] { ran.push_back(place); }), {.wait_for_room = patience}));
    }
  }
  rig.finish();
  EXPECT_EQ(ran.size(), 3000U);
  EXPECT_TRUE(std::ranges::is_sorted(ran));
}

}  // namespace
}  // namespace bulkhead::test
