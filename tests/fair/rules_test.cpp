// The rules of a fair lane, one at a time, on a manual executor.

#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "fair_lane.hpp"

namespace bulkhead::test {
namespace {

int take_all(const Lane& lane, const char* key, std::vector<Permit>& held) {
  int taken = 0;
  for (; auto permit = lane.try_acquire(key); ++taken) {
    held.push_back(std::move(*permit));
  }
  return taken;
}

TEST(FairRules, AKeyTakesSlotsOnlyWhileItHoldsFewerThanAreFree) {
  ManualExecutor executor(one_fair_lane(9, 0));
  std::vector<Permit> held;
  EXPECT_EQ(take_all(executor.lane(0), "a", held), 5);
  EXPECT_EQ(take_all(executor.lane(0), "b", held), 2);
  EXPECT_EQ(take_all(executor.lane(0), "c", held), 1);
  EXPECT_EQ(take_all(executor.lane(0), "d", held), 1);
  EXPECT_EQ(take_all(executor.lane(0), "e", held), 0);
}

TEST(FairRules, AKeyQueuesOnlyWhileItHasFewerWaitingThanThereAreFreePlaces) {
  ManualExecutor executor(one_fair_lane(2, 8));
  const Lane lane = executor.lane(0);
  for (int task = 0; task < 1 + 4; ++task) {
    must(lane.post("flood", nothing));
  }
  EXPECT_EQ(lane.post("flood", nothing).reason(), Reason::key_full);
  for (int key = 0; key < 1 + 4; ++key) {
    must(lane.post(key, nothing));
  }
  EXPECT_EQ(lane.post("late", nothing).reason(), Reason::queue_full);
  EXPECT_TRUE(lane.is_full());
  const KeyStats largest = lane.keys().front();
  EXPECT_EQ(largest.key, "flood");
  EXPECT_EQ((std::vector{largest.active, largest.pending, largest.refused}),
            (std::vector<std::uint64_t>{1, 4, 1}));
  EXPECT_EQ(executor.run_ready(), 10U);
  EXPECT_TRUE(lane.keys().empty());
  EXPECT_EQ(counts_of(executor.stats().lanes[0]),
            (Counts{.accepted = 10, .refused = 2, .completed = 10}));
}

TEST(FairRules, BackloggedKeysGetEqualTimeWhateverTheirTasksTake) {
  std::map<std::string, std::chrono::milliseconds> used;
  ManualExecutor executor(one_fair_lane(1, 5000));
  for (const auto& [key, length] :
       std::map{std::pair{std::string("long"), 100ms}, {"short", 1ms}}) {
    for (int task = 0; task < 1500; ++task) {
      must(executor.lane(0).post(key, [&, key = key, length = length] {
        executor.advance(length);
        used[key] += length;
      }));
    }
  }
  while (used["short"] < 1400ms) {
    ASSERT_TRUE(executor.run_one());
  }
  EXPECT_LE(abs(used["long"] - used["short"]), 100ms);
}

TEST(FairRules, PriorityOrdersAKeysTasksButNotThoseOfAStrand) {
  ManualExecutor executor(one_fair_lane(1, 20));
  const Lane lane = executor.lane(0);
  std::string order;
  const auto submit = [&](char name, const TaskOptions& options) {
    must(lane.post(
        "key", [&order, name] { order += name; }, options));
  };
  submit('a', {});
  submit('b', {.strand = 1});
  submit('c', {.priority = 9, .strand = 1});
  submit('d', {.priority = 1});
  submit('e', {});
  executor.run_ready();
  EXPECT_EQ(order, "adbce");
}

TEST(FairRules, AHeavyTaskThatAHungOneKeepsOutHoldsUpOthersOnlyOnce) {
  ManualExecutor executor(one_fair_lane(4, 20));
  const Lane lane = executor.lane(0);
  Permit hung = lane.try_acquire("hung").value();
  Future<void> heavy = lane.run("heavy", nothing, {.weight = 4});
  lane.run("light", nothing).get();
  const auto later = executor.now();
  lane.run("light", nothing).get();
  EXPECT_EQ(executor.now(), later);
  EXPECT_FALSE(heavy.ready());
  hung.release();
  heavy.get();
}

TEST(FairRules, APriorityOrStrandNeedsAFairLaneAndReconfigureMakesOne) {
  Options options = one_fair_lane(2, 20);
  options.lanes[0].fair = false;
  ManualExecutor executor(options);
  const Lane lane = executor.lane(0);
  for (const bool is_fair : {false, true, false, true}) {
    options.lanes[0].fair = is_fair;
    must(lane.post("key", nothing));
    executor.reconfigure(options);
    EXPECT_EQ(lane.post("key", nothing, {.strand = 1}).reason(),
              is_fair ? Reason::none : Reason::bad_option);
    EXPECT_EQ(lane.post("key", nothing, {.priority = 1}).reason(),
              is_fair ? Reason::none : Reason::bad_option);
  }
  executor.drain();
  EXPECT_EQ(counts_of(executor.stats().lanes[0]),
            (Counts{.accepted = 8, .refused = 4, .completed = 8}));
}

TEST(FairRules, AKeysBacklogKeepsItsOrderHoweverOftenFairnessIsSwitched) {
  for (const bool starts_fair : {false, true}) {
    Options options = one_fair_lane(1, 40);
    options.lanes[0].fair = starts_fair;
    ManualExecutor executor(options);
    std::string order;
    for (const char name : std::string_view("abcdef")) {
      must(executor.lane(0).post("key", [&order, name] { order += name; }));
      options.lanes[0].fair = !options.lanes[0].fair;
      executor.reconfigure(options);
    }
    executor.drain();
    EXPECT_EQ(order, "abcdef") << starts_fair;
  }
}

TEST(FairRules, DelayedTasksHoldPlacesAndContinuationsNeedNone) {
  for (const bool is_fair : {false, true}) {
    Options options = one_fair_lane(1, 2);
    options.lanes[0].fair = is_fair;
    ManualExecutor executor(options);
    const Lane lane = executor.lane(0);
    must(lane.post("a", nothing, {.delay = 1s}));
    must(lane.post("b", nothing, {.delay = 2s}));
    EXPECT_EQ(lane.post("c", nothing, {.delay = 1s}).reason(), Reason::queue_full);
    must(lane.post("c", nothing));
    EXPECT_EQ(lane.post("d", nothing).reason(), Reason::queue_full);
    for (int task = 0; task < 50; ++task) {
      EXPECT_TRUE(lane.defer(nothing));
    }
    EXPECT_EQ(executor.run_ready(), 51U);
    executor.advance(1s - 1ns);
    EXPECT_FALSE(executor.run_one());
    executor.advance(1ns);
    EXPECT_TRUE(executor.run_one());
    EXPECT_EQ(executor.shutdown(1h).dropped, 1U);
    EXPECT_FALSE(lane.defer(nothing));
  }
}

TEST(FairRules, ALaneWithNoQueueRunsSeveralStrandsOfOneKey) {
  ManualExecutor executor(one_fair_lane(8, 0));
  const Lane lane = executor.lane(0);
  must(lane.post("key", nothing, {.strand = 1}));
  EXPECT_EQ(lane.post("key", nothing, {.strand = 1}).reason(), Reason::queue_full);
  EXPECT_TRUE(lane.post("key", nothing, {.strand = 2}));
  EXPECT_TRUE(lane.try_post("key", nothing, {.strand = 3}));
  EXPECT_EQ(lane.try_post("key", nothing, {.strand = 3}).reason(), Reason::no_slot);
  EXPECT_EQ(executor.run_ready(), 3U);
  EXPECT_TRUE(lane.try_post("key", nothing, {.strand = 1}));
}

TEST(FairRules, TasksThatAreDelayedOrBehindAStrandKeepNoOtherOfTheirKeyFromAFreeSlot) {
  ManualExecutor executor(one_fair_lane(8, 20, {.queue_capacity = 2}));
  const Lane lane = executor.lane(0);
  must(lane.post("key", nothing, {.delay = 1s}));
  must(lane.post("key", nothing, {.strand = 1}));
  must(lane.post("key", nothing, {.strand = 1}));
  EXPECT_EQ(lane.post("key", nothing, {.strand = 1}).reason(), Reason::key_full);
  EXPECT_TRUE(lane.post("key", nothing, {.strand = 2}));
  EXPECT_TRUE(lane.try_post("key", nothing));
  EXPECT_EQ(executor.run_ready(), 4U);
}

TEST(FairRules, AKeyThatWasIdleHasNoCredit) {
  ManualExecutor executor(one_fair_lane(1, 100));
  const Lane lane = executor.lane(0);
  std::string order;
  const auto submit = [&](const char* key, int tasks) {
    for (int task = 0; task < tasks; ++task) {
      must(lane.post(key, [&, key] {
        order += key;
        executor.advance(1s);
      }));
    }
  };
  submit("a", 30);
  for (int task = 0; task < 20; ++task) {
    executor.run_one();
  }
  order.clear();
  submit("b", 10);
  executor.run_ready();
  EXPECT_EQ(order.substr(0, 16).find("bbb"), std::string::npos) << order;
  EXPECT_EQ(order.substr(0, 16).find("aaa"), std::string::npos) << order;
}

TEST(FairRules, NewKeysCannotStarveOneThatHasUsedMore) {
  ManualExecutor executor(one_fair_lane(1, 100));
  const Lane lane = executor.lane(0);
  must(lane.post("old", [&] { executor.advance(100ms); }));
  const Future<void> next = lane.run("old", nothing);
  int newcomers = 0;
  for (; !next.ready() && newcomers < 10'000; executor.run_one()) {
    while (lane.pending() < 4) {
      must(lane.post(++newcomers, [&] { executor.advance(1ms); }));
    }
  }
  EXPECT_GT(newcomers, 50);
  EXPECT_LT(newcomers, 1000);
}

TEST(FairRules, HoldOnRealThreads) {
  const Rig rig(one_fair_lane(4, 200, {.max_concurrency = 1}));
  std::vector<int> next(5);
  for (int task = 0; task < 20'000; ++task) {
    const auto check = [&next, task] { EXPECT_EQ(next[task % 5]++, task / 5); };
    must(rig.lane.post(task % 5, check, {.wait_for_room = patience}));
  }
  rig.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 20'000, .completed = 20'000}));
}

}  // namespace
}  // namespace bulkhead::test
