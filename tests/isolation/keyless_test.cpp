// A task with no key avoids a partition that is stuck.

#include <gtest/gtest.h>

#include <optional>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

TEST(KeylessTasks, GoToAFreeSlotBesideAHungTask) {
  const Rig rig(Options{});
  rig.occupy();
  for (int task = 0; task < 100; ++task) {
    ASSERT_EQ(outcome(rig.executor.run(nothing)), Reason::none);
    std::optional<Future<void>> unqueued = rig.executor.try_run(nothing);
    ASSERT_TRUE(unqueued);
    ASSERT_EQ(outcome(unqueued.value()), Reason::none);
  }
  EXPECT_EQ(rig.lane.pending(), 0U);
}

TEST(KeylessTasks, AreRefusedOnlyWhenNoPartitionHasRoom) {
  constexpr int places = 40;
  const Rig rig({.partitions = 4, .each = {.queue_capacity = places}});
  fill(rig.lane, rig.gate);
  rig.executor.lane(1).close();
  post_many(rig.executor, 2 * (1 + places), rig.gate.task());
  EXPECT_FALSE(rig.executor.post(nothing));
  rig.executor.lane(1).open();
  rig.finish();
}

}  // namespace
}  // namespace bulkhead::test
