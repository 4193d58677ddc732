#include <gtest/gtest.h>

#include <climits>
#include <string>
#include <vector>

#include "heap.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

/// The constructor and `validate` must both refuse, and name the field and each of `parts`.
void expect_invalid(const Options& options, const std::string& path,
                    std::initializer_list<std::string_view> parts) {
  SCOPED_TRACE(path);
  const std::string message =
      message_thrown_by<std::invalid_argument>([&] { const Executor executor(options); });
  EXPECT_TRUE(mentions(message, parts));
  try {
    validate(options);
    ADD_FAILURE() << "validate accepted it";
  } catch (const InvalidOption& error) {
    EXPECT_EQ(error.what(), message);
    EXPECT_TRUE(mentions(error.path(), {path}));
  }
}

/// The same mistake must be found in a named lane and in the partitions.
void expect_invalid_lane(LaneOptions lane, const std::string& field, std::string_view value) {
  expect_invalid({.each = lane}, "each." + field, {field, value});
  lane.name = "reports";
  expect_invalid({.lanes = {{.name = "fine"}, lane}}, "lanes[1]." + field,
                 {"reports", field, value});
}

TEST(Options, DefaultToFourPartitionsOfOneSlotAndAHundredPlaces) {
  const Executor executor({});
  EXPECT_FALSE(executor.name().empty());
  EXPECT_EQ(executor.partitions(), 4U);
  EXPECT_EQ(executor.lane_count(), 4U);
  EXPECT_EQ(executor.worker_count(), 4U);
  const Lane last = executor.lane(3);
  EXPECT_EQ(last.name(), "partition-3");
  EXPECT_EQ(last.max_concurrency(), 1);
  EXPECT_EQ(last.queue_capacity(), 100);
}

TEST(Options, NamedLanesAloneGiveNoPartitions) {
  const Executor executor({.lanes = {{.name = "db"}}});
  EXPECT_EQ(executor.partitions(), 0U);
  EXPECT_EQ(executor.lane_count(), 1U);
}

TEST(Options, NamedLanesFollowThePartitionsAndNothingIsRounded) {
  const Executor executor(
      {.name = "server",
       .partitions = 3,
       .each = {.name = "tenant", .max_concurrency = 2, .queue_capacity = 21},
       .lanes = {{.name = "db", .max_concurrency = 5, .spare_workers = 1, .workers = 3}},
       .shared_workers = 2});
  EXPECT_EQ(executor.name(), "server");
  EXPECT_EQ(executor.lane("tenant-2").index(), 2U);
  EXPECT_EQ(executor.lane("tenant-2").queue_capacity(), 21);
  EXPECT_EQ(executor.lane("db").index(), 3U);
  EXPECT_EQ(executor.lane("db").max_concurrency(), 5);
  EXPECT_EQ(executor.worker_count(), 3U * 2 + 3 + 1 + 2);
}

TEST(Options, AnUnknownLaneIsOutOfRange) {
  const Executor executor({.lanes = {{.name = "db"}}});
  EXPECT_TRUE(
      mentions(message_thrown_by<std::out_of_range>([&] { (void)executor.lane("bd"); }), {"bd"}));
  EXPECT_THROW((void)executor.lane(1), std::out_of_range);
  EXPECT_THROW((void)executor.lane_for("unpinned"), std::out_of_range);
}

TEST(Options, ABadValueNamesTheLaneTheFieldAndTheValue) {
  expect_invalid_lane({.max_concurrency = 0}, "max_concurrency", "0");
  expect_invalid_lane({.max_concurrency = -7}, "max_concurrency", "-7");
  expect_invalid_lane({.max_concurrency = (1 << 20) + 1, .workers = 1}, "max_concurrency",
                      "1048577");
  expect_invalid_lane({.queue_capacity = -1}, "queue_capacity", "-1");
  expect_invalid_lane({.max_wait = 0s}, "max_wait", "0");
  expect_invalid_lane({.max_wait = -5ns}, "max_wait", "-5");
  expect_invalid_lane({.spare_workers = -2}, "spare_workers", "-2");
  expect_invalid_lane({.workers = -3}, "workers", "-3");
  expect_invalid_lane({.share = 0}, "share", "0");
  expect_invalid_lane({.cpu = static_cast<CpuClass>(9)}, "cpu", "9");
  expect_invalid_lane({.affinity = {0, -4}}, "affinity", "-4");
  expect_invalid_lane({.stack_size = 17}, "stack_size", "17");
  expect_invalid_lane({.max_concurrency = 4, .max_concurrency_ceiling = 3},
                      "max_concurrency_ceiling", "3");
  expect_invalid_lane({.queue_capacity_ceiling = 99}, "queue_capacity_ceiling", "99");
}

TEST(Options, ABadExecutorValueNamesTheFieldAndTheValue) {
  expect_invalid({.partitions = 0}, "partitions", {"partitions", "0"});
  expect_invalid({.partitions = 0, .lanes = {{.name = "db"}}}, "partitions", {"0"});
  expect_invalid({.partitions = -2}, "partitions", {"-2"});
  expect_invalid({.shared_workers = -1}, "shared_workers", {"shared_workers", "-1"});
  expect_invalid({.hand_size = 0}, "hand_size", {"hand_size", "0"});
  expect_invalid({.partitions = 4, .hand_size = 5}, "hand_size", {"5"});
  expect_invalid({.partitions = 32, .hand_size = 17}, "hand_size", {"17"});
  expect_invalid({.context = {.capture = [] { return std::any(); }}}, "context", {"restore"});
}

TEST(Options, EveryLaneHasANameOfItsOwn) {
  expect_invalid({.lanes = {{.name = "db"}, {.name = "db"}}}, "lanes[1].name", {"db"});
  expect_invalid({.partitions = 2, .lanes = {{.name = "partition-1"}}}, "lanes[0].name",
                 {"partition-1"});
  expect_invalid({.lanes = {LaneOptions{}}}, "lanes[0].name", {"name"});
}

TEST(Options, AKeyIsPinnedOnceAndToANamedLane) {
  expect_invalid({.lanes = {{.name = "db", .keys = {"acme"}}, {.name = "mail", .keys = {"acme"}}}},
                 "lanes[1].keys", {"mail", "keys", "acme"});
  expect_invalid({.each = {.keys = {"acme"}}}, "each.keys", {"keys"});
}

TEST(Options, ALaneThatCouldNeverRunIsAnError) {
  expect_invalid_lane({.workers = 0}, "workers", "0");
  expect_invalid({.lanes = {{.name = "batch", .workers = 0, .cpu = CpuClass::background}},
                  .shared_workers = 2},
                 "lanes[0]", {"batch", "background"});
}

TEST(Options, TheLimitsThemselvesAreAllowed) {
  EXPECT_NO_THROW(validate(
      {.partitions = 65'536, .each = {.queue_capacity = 256, .workers = 0}, .shared_workers = 1}));
  EXPECT_NO_THROW(validate({.partitions = 4'096}));
}

TEST(Options, PassingALimitIsRefusedBeforeAnythingLargeIsAllocated) {
  const std::int64_t before = allocations_by_this_thread();
  expect_invalid({.partitions = 65'537, .each = {.workers = 0}, .shared_workers = 1}, "partitions",
                 {"65537"});
  expect_invalid({.partitions = INT_MAX}, "partitions", {"2147483647"});
  expect_invalid({.partitions = 4'097}, "", {"4096"});
  expect_invalid({.shared_workers = INT_MAX}, "shared_workers", {"2147483647"});
  expect_invalid({.each = {.spare_workers = INT_MAX}}, "spare_workers", {"2147483647"});
  expect_invalid({.each = {.queue_capacity = INT_MAX}}, "queue_capacity", {"2147483647"});
  expect_invalid({.partitions = 2, .each = {.queue_capacity = (1 << 23) + 1}}, "queue_capacity",
                 {"16777216"});
  EXPECT_LT(allocations_by_this_thread() - before, 4'000) << "it allocated for each lane";
}

TEST(Threads, AllStartInTheConstructorAndEndInTheDestructor) {
  const NewThreads threads;
  {
    const Rig rig({.partitions = 2,
                   .each = {.max_concurrency = 3, .spare_workers = 1, .workers = 2},
                   .shared_workers = 1});
    const std::set<pid_t> at_start = threads.alive();
    EXPECT_GE(at_start.size(), rig.executor.worker_count());
    EXPECT_LE(at_start.size(), rig.executor.worker_count() + 2);

    EXPECT_EQ(outcome(rig.lane.run(rig.gate.task(), {.timeout = 1ms})), Reason::timed_out);
    rig.finish();
    EXPECT_EQ(threads.alive(), at_start);
  }
  EXPECT_TRUE(threads.end());
}

TEST(Threads, AreNamedAfterTheirExecutorAndLane) {
  const Rig rig({.name = "shop", .lanes = {{.name = "db"}, {.name = std::string(200, 'x')}}});
  const auto own_name = [] { return thread_status(gettid(), "Name"); };
  EXPECT_TRUE(mentions(rig.lane.run(own_name).get(), {"shop", "db"}));
  EXPECT_TRUE(mentions(rig.executor.lane(1).run(own_name).get(), {"xxx"}));
}

}  // namespace
}  // namespace bulkhead::test
