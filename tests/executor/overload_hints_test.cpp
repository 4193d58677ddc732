// What a full lane tells its clients: which keys are to blame, and when to come back.

#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

using std::chrono::nanoseconds;

TEST(HotKeys, NameTheHeaviestKeysFirstRefusedWorkIncluded) {
  const Rig rig({.partitions = 1, .each = {.queue_capacity = 0}});
  rig.occupy();
  EXPECT_TRUE(rig.lane.hot_keys().empty());
  for (int round = 0; round < 20'000; ++round) {
    for (const Key key : {Key("hot"), Key(7), Key("hot"), Key(1000 + round)}) {
      (void)rig.executor.post(key, nothing);
    }
  }
  const std::vector<HotKey> keys = rig.lane.hot_keys();
  ASSERT_GE(keys.size(), 2U);
  EXPECT_EQ(keys[0].key, "hot");
  EXPECT_NEAR(keys[0].share, 0.5, 0.15);
  EXPECT_NEAR(static_cast<double>(keys[0].count), 40'000, 15'000);
  EXPECT_EQ(keys[1].key, "7");
  EXPECT_NEAR(keys[1].share, 0.25, 0.15);
  EXPECT_DOUBLE_EQ(rig.stats().hottest_key_share, keys[0].share);
}

TEST(HotKeys, KeepTheFirstBytesOfALongKeyGivenToALane) {
  const Rig rig(1, 0);
  rig.occupy();
  for (int round = 0; round < 5000; ++round) {
    (void)rig.lane.post(std::string(1000, 'k'), nothing);
  }
  EXPECT_EQ(rig.lane.hot_keys().at(0).key, std::string(64, 'k'));
}

TEST(HotKeys, ReadAKeyThatViewsTheCallableBeforeThatIsMoved) {
  struct Request {
    std::string tenant = "short";
    void operator()() const {}
  };
  const Rig rig({.partitions = 1, .each = {.queue_capacity = 5000}});
  rig.occupy();
  for (int round = 0; round < 5000; ++round) {
    Request request;
    const Key key(request.tenant);
    must(rig.executor.post(key, std::move(request)));
  }
  EXPECT_EQ(rig.lane.hot_keys().at(0).key, "short");
}

TEST(RetryAfter, IsZeroWithRoomAndGrowsWhileTheLaneIsStuck) {
  const auto before = Clock::now();
  const Rig rig(1, 1);
  rig.lane.run(nothing).get();
  rig.occupy();
  EXPECT_EQ(rig.lane.retry_after(), 0ns);
  must(rig.lane.post(nothing));
  EXPECT_GT(rig.lane.retry_after(), 0ns);
  EXPECT_TRUE(eventually([&] { return rig.lane.retry_after() >= 2 * a_moment; }));
  const nanoseconds estimate = rig.lane.retry_after();
  EXPECT_LE(estimate, Clock::now() - before);
  rig.release();
  EXPECT_EQ(rig.lane.retry_after(), 0ns);
}

TEST(RetryAfter, FollowsTheDrainRate) {
  const Rig rig(1, 1);
  const auto before = Clock::now();
  post_many(rig.lane, 20, [] { std::this_thread::sleep_for(4ms); }, {.wait_for_room = patience});
  post_many(rig.lane, 2, rig.gate.task(), {.wait_for_room = patience});
  const nanoseconds estimate = rig.lane.retry_after();
  EXPECT_GE(estimate, 2ms);
  EXPECT_LE(estimate, Clock::now() - before - 15 * 4ms);
}

}  // namespace
}  // namespace bulkhead::test
