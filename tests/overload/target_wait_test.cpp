// `target_wait`, and `retry_after` for the refusals that a full queue does not explain.

#include "simulation.hpp"

namespace bulkhead::test {
namespace {

LaneOptions with_target(bool is_fair) {
  return {.max_concurrency = 8, .queue_capacity = 2000, .fair = is_fair, .target_wait = 50ms};
}

class TargetWaitAtLoad : public testing::TestWithParam<double> {};
INSTANTIATE_TEST_SUITE_P(Overload, TargetWaitAtLoad, testing::Values(1.3, 2, 3, 10));

TEST_P(TargetWaitAtLoad, ServesItsCapacityWithShortWaits) {
  for_each_kind([](Spread spread, bool is_fair) {
    Simulation simulation(with_target(is_fair));
    const Stream stream{.rate = 400 * GetParam(), .spread = spread, .keys = 100'000};
    simulation.run(2s, stream);
    Served served = simulation.run(6s, stream);
    EXPECT_GE(served.in_time, 0.95 * 400 * 6);
    EXPECT_LE(served.p99_wait().count(), 0.1);
  });
}

TEST(TargetWait, RefusesAlmostNothingAtSeventyPercent) {
  for_each_kind([](Spread spread, bool is_fair) {
    Simulation simulation(with_target(is_fair));
    const Served served = simulation.run(60s, {.rate = 280, .spread = spread, .keys = 1000});
    EXPECT_LE(served.refused, 0.001 * served.offered);
  });
}

TEST(TargetWait, GivesABurstIntoAnEmptyQueueAllThePlacesEvenAfterAnOverload) {
  Simulation simulation(with_target(false));
  EXPECT_GT(simulation.run(1s, {.rate = 1200}).refused, 0);
  simulation.run(1s, {.rate = 10});
  const Served burst = simulation.run(10ms, {.rate = 180'000});
  EXPECT_GT(burst.offered, 1500);
  EXPECT_EQ(burst.refused, 0);
}

TEST(TargetWait, RefusesOnlyTheKeysThatMakeTheQueue) {
  for (const Stream& culprit : {Stream{.rate = 2000, .key = "flood", .keys = 2},
                                Stream{.rate = 50, .mean = 1s, .key = "slow"}}) {
    Simulation simulation(with_target(true));
    std::vector<Served> served = simulation.run_all(5s, {culprit, {.rate = 40, .keys = 1000}});
    EXPECT_GT(served[0].refused, served[0].offered / 2);
    EXPECT_EQ(served[1].refused, 0);
    EXPECT_LE(served[1].p99_wait().count(), 0.05);
  }
}

TEST(TargetWait, CountsTasksThatHoldSlotsButHaveNoSharedWorker) {
  for (const bool is_fair : {false, true}) {
    Options options =
        one_lane({.max_concurrency = 1000, .workers = 0, .fair = is_fair, .target_wait = 50ms});
    options.shared_workers = 1;
    ManualExecutor executor(options);
    Duration last_wait;
    for (int round = 0; round < 300; ++round) {
      const Job task = [&, posted = executor.now()] {
        last_wait = executor.now() - posted;
        executor.advance(10ms);
      };
      static_cast<void>(executor.lane(0).post(task));
      static_cast<void>(executor.lane(0).post(task));
      ASSERT_TRUE(executor.run_one());
    }
    EXPECT_LE(last_wait, 60ms);
    executor.drain();
  }
}

TEST(TargetWait, RefusesWhileTheLaneIsStuckAndSaysWhenToRetry) {
  ManualExecutor executor(one_lane({.target_wait = 50ms}));
  const Lane lane = executor.lane(0);
  auto held = lane.try_acquire();
  post_many(lane, 3, nothing);
  EXPECT_EQ(lane.retry_after(), 0ns);
  executor.advance(1s);
  EXPECT_EQ(lane.post(nothing).reason(), Reason::overloaded);
  EXPECT_EQ(lane.post(nothing, {.wait_for_room = 1s}).reason(), Reason::overloaded);
  EXPECT_GE(lane.retry_after(), 1s);
  EXPECT_TRUE(lane.defer(nothing));
  held.reset();
  executor.run_ready();
  EXPECT_EQ(lane.retry_after(), 0ns);
  EXPECT_TRUE(lane.post(nothing));
}

// Fills a lane with 10 ms tasks until it refuses, and checks that its advice is exact.
void expect_room_after_advice(const LaneOptions& lane_options, std::size_t bytes, Reason reason,
                              Duration expected) {
  ManualExecutor executor(one_lane(lane_options));
  const Lane lane = executor.lane(0);
  const auto post = [&](std::size_t size) {
    return lane.post("key", Job([&] { executor.advance(10ms); }), {.bytes = size}).reason();
  };
  for (int round = 0; round < 50; ++round) {
    post(1);
    executor.run_ready();
  }
  while (post(1) == Reason::none) {
  }
  ASSERT_EQ(post(bytes), reason);
  ASSERT_EQ(lane.retry_after(), expected);
  for (const auto until = executor.now() + expected; executor.now() < until;) {
    executor.run_one();
  }
  EXPECT_EQ(lane.retry_after(), 0ns);
  EXPECT_EQ(post(bytes), Reason::none);
  executor.drain();
}

TEST(RetryAfterRefusal, CoversAFullKey) {
  expect_room_after_advice({.per_key = {.queue_capacity = 5}}, 1, Reason::key_full, 10ms);
}

TEST(RetryAfterRefusal, CoversTheBytesThatAreLacking) {
  expect_room_after_advice({.max_bytes = 10}, 4, Reason::over_budget, 40ms);
}

}  // namespace
}  // namespace bulkhead::test
