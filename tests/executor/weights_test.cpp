#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

TEST(Weights, ATaskHoldsThatManySlotsAndOneQueuePlace) {
  const Rig rig(4, 2);
  rig.occupy(1, {.weight = 3});
  EXPECT_EQ(rig.lane.try_post(nothing, {.weight = 2}).reason(), Reason::no_slot);
  rig.occupy();
  EXPECT_EQ(rig.stats().slots_in_use, 4);
  post_many(rig.lane, 2, nothing, {.weight = 4});
  EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::queue_full);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 4, .refused = 2, .active = 2, .pending = 2}));
  rig.finish();
}

TEST(Weights, BelowOneOrAboveTheLanesSlotsAreRefused) {
  const Rig rig(4, 2);
  for (const int weight : {0, -1, 5, INT32_MIN, INT32_MAX}) {
    const Admission admission = rig.lane.post(nothing, {.weight = weight});
    EXPECT_EQ(admission.reason(), Reason::bad_weight);
    EXPECT_EQ(admission.limit(), 4);
    EXPECT_EQ(outcome(rig.lane.try_run(nothing, {.weight = weight}).value()), Reason::bad_weight);
  }
  rig.finish();
}

TEST(Weights, WithNoQueueATaskThatDoesNotFitIsRefusedAndALighterOneIsNot) {
  const Rig rig(3, 0);
  rig.occupy(1, {.weight = 2});
  EXPECT_EQ(rig.lane.post(nothing, {.weight = 2}).reason(), Reason::queue_full);
  EXPECT_FALSE(rig.lane.is_full());
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
}

TEST(Weights, TheLargestAreCountedExactly) {
  constexpr int slots = 1 << 20;
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = slots, .workers = 2}}});
  for (int round = 0; round < 5000; ++round) {  // The weights add up to more than 2^32.
    rig.lane.run(nothing, {.weight = slots}).get();
  }
  rig.occupy(1, {.weight = slots - 1});
  rig.occupy();
  EXPECT_EQ(rig.lane.try_post(nothing).reason(), Reason::no_slot);
}

TEST(Weights, RunningTasksNeverHoldMoreThanTheLanesSlots) {
  for_each_staffing(4, 8, [](Rig& rig) {
    std::atomic<int> held = 0;
    std::atomic<int> excesses = 0;
    race(4, [&](int thread) {
      const int weight = thread + 1;
      const Job task = [&, weight] {
        excesses += (held += weight) > 4 ? 1 : 0;
        spin_for(5us);
        held -= weight;
      };
      post_many(rig.lane, 200, task, {.weight = weight, .wait_for_room = patience});
    });
    rig.finish();
    EXPECT_EQ(excesses, 0);
  });
}

}  // namespace
}  // namespace bulkhead::test
