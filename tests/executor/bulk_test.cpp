#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

TEST(Bulk, AdmitsWhatFitsInOrderAndSaysHowMany) {
  const Rig rig(1, 3);
  Log<int> order;
  const std::vector<Job> tasks{order.task(0), order.task(1), order.task(2), order.task(3)};
  rig.occupy();
  EXPECT_EQ(rig.lane.post_bulk(tasks), 3U);
  EXPECT_EQ(rig.lane.post_bulk(tasks), 0U);
  rig.finish();
  EXPECT_EQ(order.entries(), (std::vector{0, 1, 2}));
}

TEST(Bulk, MovesWhatItTakesAndLeavesTheRestUntouched) {
  const Rig rig(1, 1);
  std::vector<Job> tasks(3, rig.gate.task());
  const std::ranges::subrange moving(std::make_move_iterator(tasks.begin()),
                                     std::make_move_iterator(tasks.end()));
  EXPECT_EQ(rig.lane.post_bulk(moving), 2U);
  EXPECT_FALSE(tasks[1]);
  EXPECT_TRUE(tasks[2]);
}

TEST(Bulk, MovesCallablesThatCannotBeCopied) {
  struct Request {
    std::unique_ptr<int> body = std::make_unique<int>();
    void operator()() const { EXPECT_TRUE(body); }
  };
  const Rig rig(1, 2);
  rig.occupy();
  std::array<Request, 3> requests;
  EXPECT_EQ(rig.lane.post_bulk(requests), 2U);
  EXPECT_FALSE(requests[1].body);
  EXPECT_TRUE(requests[2].body);
}

TEST(Bulk, StartsAsManyWorkersAsItHasTasks) {
  for_each_staffing(4, 0, [](Rig& rig) {
    EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>(5, rig.gate.task())), 4U);
    EXPECT_TRUE(rig.gate.reached_by(4));
  });
}

TEST(Bulk, GoesToOneLane) {
  const Rig rig({.partitions = 4, .each = {.queue_capacity = 2}});
  const std::vector<Job> tasks(8, rig.gate.task());
  EXPECT_EQ(rig.executor.post_bulk(tasks), 3U);
  rig.release();
  const Gate second;
  EXPECT_EQ(rig.executor.post_bulk("key", std::vector<Job>(8, second.task())), 3U);
  EXPECT_TRUE(rig.executor.lane_for("key").is_full());
}

TEST(Bulk, StopsAtAnEmptyTaskAndTakesAnEmptyRange) {
  const Rig rig(1, 10);
  EXPECT_EQ(rig.executor.post_bulk("no such key", std::vector<Job>{nothing}), 0U);
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>()), 0U);
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>{nothing, nullptr, nothing}), 1U);
  rig.finish();
}

TEST(Bulk, WhatItAcceptedBeforeAThrowStillRuns) {
  const NewThreads threads;
  const Rig rig(1, 10);
  ASSERT_TRUE(threads.fall_asleep());
  std::vector<Job> tasks(2, rig.gate.task());
  tasks[1] = ThrowsWhenCopied();
  EXPECT_THROW((void)rig.lane.post_bulk(tasks), TaskError);
  EXPECT_TRUE(rig.gate.reached_by(1));
}

TEST(Bulk, WakesTheLaneBeforeItWaitsForRoom) {
  const NewThreads threads;
  const Rig rig(1, 2);
  ASSERT_TRUE(threads.fall_asleep());
  std::atomic<int> ran = 0;
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>(50, counting(ran)), {.wait_for_room = patience}),
            50U);
  rig.finish();
  EXPECT_EQ(ran, 50);
}

TEST(Bulk, MovesFromAnRvalueContainerAndCopiesFromAView) {
  const Rig rig(1, 5);
  const auto shared = std::make_shared<int>();
  rig.occupy();
  std::vector<Job> jobs(2, [shared] {});
  EXPECT_EQ(rig.lane.post_bulk(std::span(jobs)), 2U);
  EXPECT_EQ(shared.use_count(), 5);
  EXPECT_EQ(rig.lane.post_bulk(std::move(jobs)), 2U);
  EXPECT_EQ(shared.use_count(), 5);
  rig.finish();
}

}  // namespace
}  // namespace bulkhead::test
