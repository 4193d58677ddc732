// What each call costs its caller: the tests behind the table in docs/guarantees.md.

#include <array>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "faults.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using Call = std::function<void()>;

// Of the second time, when the thread has its records.
Costs costs_of(const Call& call) {
  call();
  costs_here = {};
  call();
  return costs_here;
}

// The lane's worker is stuck, so nobody sleeps there and nothing leaves its queue.
class Cost : public testing::Test {
 protected:
  Cost() { rig.occupy(); }

  template <class Check>
  static void for_each(const std::vector<Call>& calls, Check check) {
    for (std::size_t index = 0; index < calls.size(); ++index) {
      SCOPED_TRACE("call " + std::to_string(index));
      check(costs_of(calls[index]));
    }
  }

  static void expect_free(const std::vector<Call>& calls) {
    for_each(calls, [](const Costs& costs) {
      EXPECT_EQ(costs.locks, 0);
      EXPECT_EQ(costs.allocations, 0);
      EXPECT_EQ(costs.system_calls, 0);
    });
  }

  Call post_with(const TaskOptions& options) {
    return [this, options] { must(lane.post([] {}, options)); };
  }

  Rig rig{{.lanes = {{.name = "stuck", .max_concurrency = 2, .keys = {"key"}, .workers = 1},
                     {.name = "idle"}},
           .on_error = ignore_failure}};
  const Lane& lane = rig.lane;
  const Lane idle = rig.executor.lane("idle");
  std::stop_source stop;
};

TEST_F(Cost, OfSubmittingToABusyLaneIsNothing) {
  const Call nothing = [] {};
  expect_free({
      [&] { must(lane.post(nothing)); },
      [&] { must(rig.executor.post("key", [] {})); },
      [&] { must(lane.post([largest = std::array<char, 320>()] { return largest[0]; })); },
      [&] { must(lane.run([] { return 1; }).admission()); },
      [&] {
        EXPECT_EQ(lane.post_bulk(std::array{nothing, nothing}), 2U);
      },
      [&] { EXPECT_FALSE(lane.try_post(nothing)); },
      [&] { EXPECT_FALSE(lane.try_run(nothing)); },
      post_with({.weight = 2}),
      post_with({.stop = stop.get_token()}),
      post_with({.timeout = 1h}),
      post_with({.wait_for_room = 1h}),
  });
}

TEST_F(Cost, OfSubmittingToABusyFairLaneIsNothing) {
  const Rig fair({.lanes = {{.name = "fair", .max_concurrency = 2, .workers = 1, .fair = true}}});
  fair.occupy();
  const std::string longest(64, 'k');
  int new_key = 0;
  expect_free({
      [&] { must(fair.lane.post([] {})); },
      [&] { must(fair.lane.post(longest, [] {})); },
      [&] { must(fair.lane.post(++new_key, [] {})); },
      [&] { must(fair.lane.run(longest, [] { return 1; }).admission()); },
      [&] { EXPECT_FALSE(fair.lane.try_post(longest, [] {})); },
      [&] { must(fair.lane.post(longest, [] {}, {.priority = 1, .strand = 1, .label = "job"})); },
  });
}

TEST_F(Cost, OfSubmittingToASleepingLaneIsOneSystemCall) {
  const NewThreads threads;
  const Rig sleeping(1, 1);
  ASSERT_TRUE(eventually([&] { return sleeping.stats().parks > 0; }) && threads.fall_asleep());
  costs_here = {};
  must(sleeping.lane.post([] {}));
  EXPECT_EQ(costs_here.system_calls, 1);
  EXPECT_EQ(costs_here.locks + costs_here.allocations, 0);
}

TEST_F(Cost, OfALimitOnTheWaitIsNoLockAndNoAllocation) {
  for_each({post_with({.max_wait = 1h}), post_with({.deadline = Clock::now() + 1h})},
           [](const Costs& costs) { EXPECT_EQ(costs.locks + costs.allocations, 0); });
}

TEST_F(Cost, OfAHugeCallableOrOneThatTakesATokenIsOneAllocation) {
  for_each({[&] { must(lane.post([huge = std::array<char, 321>()] { return huge[0]; })); },
            [&] { must(lane.post([](const std::stop_token&) {})); }},
           [](const Costs& costs) {
             EXPECT_EQ(costs.allocations, 1);
             EXPECT_EQ(costs.locks + costs.system_calls, 0);
           });
}

TEST_F(Cost, OfUsingAFutureWithoutWaitingIsNothing) {
  std::array ready{idle.run([] { return 1; }), idle.run([] { return 1; })};
  idle.drain();
  std::size_t next = 0;
  expect_free({
      [&] { EXPECT_FALSE(lane.run([] {}).ready()); },
      [&] { lane.run([] {}).on_done([](Future<void>) {}); },
      [&] { EXPECT_EQ(ready.at(next++).get(), 1); },
  });
}

TEST_F(Cost, OfWaitingIsNoLockAndNoAllocation) {
  const Future<void> future = lane.run([] {});
  for_each({[&] { EXPECT_FALSE(future.wait_for(a_moment)); },
            [&] { EXPECT_FALSE(rig.executor.drain_for(a_moment)); }},
           [](const Costs& costs) { EXPECT_EQ(costs.locks + costs.allocations, 0); });
}

TEST_F(Cost, OfAnUncontendedPermitIsNothing) {
  expect_free({[&] { EXPECT_TRUE(lane.try_acquire()); }, [&] { lane.acquire().get().release(); }});
}

TEST_F(Cost, OfAPermitBehindAnotherThatWaitsIsNothing) {
  const auto held = lane.try_acquire();
  const Future<Permit> waiting = lane.acquire();
  expect_free({[&] { must(lane.acquire().admission()); }});
}

TEST_F(Cost, OfAHandleOrAGaugeIsNothing) {
  expect_free({
      [&] { EXPECT_EQ(rig.executor.lane("stuck").index(), rig.executor.lane_for("key").index()); },
      [&] { EXPECT_EQ(lane.active() + lane.pending(), 1U); },
      [&] { EXPECT_EQ(rig.executor.active() + rig.executor.pending(), 1U); },
      [&] { EXPECT_FALSE(lane.is_full() || rig.executor.is_full()); },
      [&] { EXPECT_EQ(lane.retry_after(), 0s); },
  });
}

TEST_F(Cost, OfControlOrCancellationIsTheLanesLock) {
  for_each({
               [&] { lane.set_limits({.queue_capacity = 50}); },
               [&] { lane.pause(), lane.resume(); },
               [&] { lane.close(), lane.open(); },
               [&] { lane.acquire({.timeout = 1h}).get().release(); },
           },
           [](const Costs& costs) {
             EXPECT_GT(costs.locks, 0);
             EXPECT_EQ(costs.allocations, 0);
           });
  const Future<void> future = lane.run([] {}, {.stop = stop.get_token()});
  costs_here = {};
  stop.request_stop();
  EXPECT_EQ(costs_here.locks, 1);
}

TEST_F(Cost, OfStatsIsALockAndAllocations) {
  for_each({[&] { EXPECT_EQ(rig.executor.stats().lanes.size(), 2U); },
            [&] { EXPECT_FALSE(all_stats().empty()); }, [&] { rig.executor.reset(); }},
           [](const Costs& costs) {
             EXPECT_GT(costs.locks, 0);
             EXPECT_GT(costs.allocations, 0);
           });
}

}  // namespace
}  // namespace bulkhead::test
