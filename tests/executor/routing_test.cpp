#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

std::string lane_taking(const Executor& executor, Key key) {
  return executor.post(key, nothing).lane();
}

TEST(Key, AnIntegerHasItsDecimalText) {
  EXPECT_EQ(Key(0).text(), "0");
  EXPECT_EQ(Key(-42).integer(), -42);
  EXPECT_EQ(Key(std::numeric_limits<std::int64_t>::min()).text(), "-9223372036854775808");
  EXPECT_EQ(Key(std::numeric_limits<std::uint64_t>::max()).text(), "18446744073709551615");
  EXPECT_EQ(Key(std::numeric_limits<std::uint64_t>::max()).integer(), -1);
  EXPECT_FALSE(Key("42").integer());
}

TEST(Key, ANullPointerIsTheEmptyString) {
  const char* const missing = nullptr;
  EXPECT_EQ(Key(missing).text(), "");
}

TEST(Key, ACopyOfAnIntegerKeyOwnsItsDigits) {
  Key original = 1234;
  const Key copy = original;
  original = 9;
  EXPECT_EQ(copy.text(), "1234");
}

TEST(Routing, HashesAreTheSameInEveryRunAndBuild) {
  struct Known {
    std::string key;
    std::size_t hashed;
    std::size_t jumped;
  };
  const std::vector<Known> among_a_thousand{{"", 175, 646},
                                            {"tenant-1", 382, 720},
                                            {"42", 70, 961},
                                            {"caf\xc3\xa9", 298, 576},
                                            {std::string(300, 'x'), 647, 762}};
  for (const Known& known : among_a_thousand) {
    EXPECT_EQ(hash_partitioner(known.key, 1000), known.hashed) << known.key;
    EXPECT_EQ(jump_partitioner(known.key, 1000), known.jumped) << known.key;
  }
}

TEST(Routing, KeysWithAStrideAreSpreadEvenly) {
  for (const auto partitioner : {hash_partitioner, jump_partitioner}) {
    std::vector<int> load(16);
    for (int key = 0; key < 16'000; ++key) {
      ++load.at(partitioner(key * 1024, load.size()));
    }
    EXPECT_GT(std::ranges::min(load), 850);
    EXPECT_LT(std::ranges::max(load), 1150);
  }
}

TEST(Routing, JumpHashMovesKeysOnlyToTheNewPartition) {
  int moved = 0;
  for (int key = 0; key < 10'000; ++key) {
    if (jump_partitioner(key, 10) != jump_partitioner(key, 9)) {
      ASSERT_EQ(jump_partitioner(key, 10), 9U);
      ++moved;
    }
  }
  EXPECT_NEAR(moved, 1000, 120);
}

TEST(Routing, AKeyRunsInItsHashedPartitionAndAnIntegerLikeItsText) {
  const Executor executor({.partitions = 5});
  for (int key = -20; key < 20; ++key) {
    const std::string text = std::to_string(key);
    const Lane expected = executor.lane(hash_partitioner(text, 5));
    EXPECT_EQ(executor.lane_for(key).index(), expected.index());
    EXPECT_EQ(lane_taking(executor, text), expected.name());
    EXPECT_EQ(executor.run(key, [] { return this_task::lane().value().name(); }).get(),
              expected.name());
  }
}

TEST(Routing, PinnedKeysComeBeforeThePartitioner) {
  const std::string with_nul("a\0b", 3);
  const Executor executor({.partitions = 2,
                           .lanes = {{.name = "vip", .keys = {"acme", "7", "", with_nul}}},
                           .partitioner = [](Key, std::size_t) { return 1U; }});
  for (const Key pinned : {Key("acme"), Key(7), Key(""), Key(with_nul)}) {
    EXPECT_EQ(lane_taking(executor, pinned), "vip");
    EXPECT_EQ(executor.lane_for(pinned).name(), "vip");
  }
  for (const Key other : {Key("acme2"), Key("acm"), Key("ACME"), Key("07"), Key("a")}) {
    EXPECT_EQ(lane_taking(executor, other), "partition-1");
  }
}

TEST(Routing, AKeyThatEqualsALanesNameDoesNotReachIt) {
  const Executor executor({.partitions = 1, .lanes = {{.name = "admin"}}});
  EXPECT_EQ(lane_taking(executor, "admin"), "partition-0");
}

TEST(Routing, WithNoKeyTasksGoRoundThePartitionsThatAreIdle) {
  const Executor executor({.partitions = 3, .lanes = {{.name = "named"}}});
  for (int task = 0; task < 30; ++task) {
    executor.run(nothing).get();
  }
  std::vector<std::uint64_t> accepted;
  for (const LaneStats& lane : executor.stats().lanes) {
    accepted.push_back(lane.accepted);
  }
  EXPECT_EQ(accepted, (std::vector<std::uint64_t>{10, 10, 10, 0}));
}

TEST(Routing, ALaneHandleIgnoresTheKey) {
  const Executor executor({.lanes = {{.name = "db"}, {.name = "vip", .keys = {"acme"}}}});
  EXPECT_EQ(executor.lane("db").post("acme", nothing).lane(), "db");
}

TEST(Routing, APartitionersMistakeIsRefusedAndNeverWrapped) {
  const Executor executor({.partitions = 2,
                           .lanes = {{.name = "named"}},
                           .partitioner = [](Key key, std::size_t partitions) {
                             EXPECT_EQ(partitions, 2U);
                             return static_cast<std::size_t>(key.integer().value());
                           }});
  EXPECT_EQ(lane_taking(executor, 1), "partition-1");
  for (const Key bad : {Key(2), Key(3), Key(-1), Key("makes it throw")}) {
    const Admission admission = executor.post(bad, nothing);
    EXPECT_EQ(admission.reason(), Reason::bad_route);
    EXPECT_EQ(admission.lane(), "");
    EXPECT_THROW((void)executor.lane_for(bad), std::out_of_range);
  }
  EXPECT_EQ(executor.stats().bad_routes, 4U);
  EXPECT_EQ(counts_of(executor.stats().lanes[2]), Counts{});
}

TEST(Routing, WithNoPartitionsAnUnpinnedOrAbsentKeyIsRefused) {
  const Executor executor({.lanes = {{.name = "db"}}});
  EXPECT_EQ(executor.post("db", nothing).reason(), Reason::bad_route);
  EXPECT_EQ(executor.try_post(nothing).reason(), Reason::bad_route);
  EXPECT_EQ(outcome(executor.run(nothing)), Reason::bad_route);
  EXPECT_EQ(outcome(executor.try_run("db", nothing).value()), Reason::bad_route);
}

/// Sixteen partitions that hold three tasks each, dealt in hands of four.
class ShuffleSharding : public testing::Test {
 protected:
  /// The lanes that take the key's blocking tasks, until it is refused.
  [[nodiscard]] std::vector<std::string> flood(Key key) const {
    std::vector<std::string> lanes;
    while (const Admission admission = rig.executor.post(key, rig.gate.task())) {
      lanes.push_back(admission.lane());
    }
    return lanes;
  }

  const Rig rig{{.partitions = 16,
                 .each = {.queue_capacity = 2},
                 .lanes = {{.name = "vip", .queue_capacity = 2, .keys = {"pinned"}}},
                 .hand_size = 4}};
};

TEST_F(ShuffleSharding, AHotKeyFillsItsOwnHandLeastLoadedFirst) {
  const std::vector<std::string> lanes = flood("hot");
  ASSERT_EQ(lanes.size(), 12U);
  const std::set<std::string> hand(lanes.begin(), lanes.end());
  EXPECT_EQ(hand.size(), 4U);
  for (auto round = lanes.begin(); round != lanes.end(); round += 4) {
    EXPECT_EQ(std::set<std::string>(round, round + 4), hand);
  }
  EXPECT_EQ(rig.executor.post("hot", nothing).reason(), Reason::queue_full);
  EXPECT_TRUE(hand.contains(rig.executor.lane_for("hot").name()));
}

TEST_F(ShuffleSharding, AKeysHandIsFixedAndAnIntegersIsThatOfItsText) {
  EXPECT_EQ(flood(42).size(), 12U);
  EXPECT_TRUE(flood("42").empty());
}

TEST_F(ShuffleSharding, AHotKeyLeavesAlmostEveryOtherKeyAWayIn) {
  ASSERT_EQ(flood("hot").size(), 12U);
  int refused = 0;
  for (int tenant = 0; tenant < 400; ++tenant) {
    refused += outcome(rig.executor.run(tenant, nothing)) == Reason::none ? 0 : 1;
  }
  EXPECT_LE(refused, 2) << "1 key in 1,820 has the same hand; plain hashing would refuse 1 in 16";
}

TEST_F(ShuffleSharding, APinnedKeyStaysInItsLane) {
  EXPECT_EQ(flood("pinned"), std::vector<std::string>(3, "vip"));
}

}  // namespace
}  // namespace bulkhead::test
