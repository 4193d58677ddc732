// `min_concurrency`, and the ways in which adaptive limits are known to fail.

#include "simulation.hpp"

namespace bulkhead::test {
namespace {

LaneOptions adaptive(int most, bool is_fair = false) {
  return {.max_concurrency = most, .fair = is_fair, .min_concurrency = 1};
}

class AdaptiveLimitWith : public testing::TestWithParam<Spread> {};
INSTANTIATE_TEST_SUITE_P(Overload, AdaptiveLimitWith, testing::ValuesIn(spreads));

// Random run times make one run's result random too, so this takes the mean of several.
TEST_P(AdaptiveLimitWith, FollowsTheBestConcurrency) {
  constexpr unsigned seeds = 3;
  constexpr std::array bests{8, 32, 8};
  std::array<double, bests.size()> shares{};
  for (unsigned seed = 1; seed <= seeds; ++seed) {
    Simulation simulation(adaptive(64), seed);
    for (std::size_t phase = 0; phase < bests.size(); ++phase) {
      simulation.congest_beyond(bests.at(phase));
      const double capacity = bests.at(phase) / 0.01;
      const Stream stream{.rate = 1.5 * capacity, .mean = 10ms, .spread = GetParam()};
      // At the starting limit a call takes 0.64 s on average, and the longest outlast 5 s.
      simulation.run(phase == 0 && GetParam() != Spread::fixed ? 10s : 5s, stream);
      shares.at(phase) += simulation.run(3s, stream).in_time / (3 * capacity) / seeds;
    }
  }
  for (const double share : shares) {
    EXPECT_GE(share, GetParam() == Spread::heavy_tailed ? 0.85 : 0.9);
  }
}

TEST(AdaptiveLimit, RefusesNoHealthyTraffic) {
  for_each_kind([](Spread spread, bool is_fair) {
    Simulation simulation(adaptive(32, is_fair));
    EXPECT_EQ(simulation.run(10s, {.rate = 1000, .spread = spread, .keys = 1000}).refused, 0);
    EXPECT_EQ(simulation.lowest_limit(), 32);
  });
}

TEST_P(AdaptiveLimitWith, DoesNotCreepUpUnderLastingLoad) {
  Simulation simulation(adaptive(64));
  simulation.congest_beyond(8);
  const Stream stream{.rate = 600, .spread = GetParam()};
  simulation.run(60s, stream);
  EXPECT_GE(simulation.run(60s, stream).in_time, 0.9 * 400 * 60);
  EXPECT_LE(simulation.highest_limit(), 20);
}

TEST(AdaptiveLimit, FallsWhileEveryCallTimesOutAndThenRecovers) {
  Simulation simulation(adaptive(64));
  const Stream hanging{.rate = 1000, .mean = 1h, .timeout = 100ms};
  simulation.run(10s, hanging);
  simulation.run(20s, hanging);
  EXPECT_LE(simulation.highest_limit(), 4);
  simulation.run(20s, {.rate = 1000});  // The queue still holds calls that hang.
  EXPECT_EQ(simulation.run(5s, {.rate = 1000}).refused, 0);
}

TEST(AdaptiveLimit, StaysHighWhenLatencyDoesNotDependOnConcurrency) {
  for_each_kind([](Spread spread, bool is_fair) {
    Simulation simulation(adaptive(16, is_fair));
    simulation.run(5s, {.rate = 1200, .spread = spread, .keys = 1000});
    const Stream ten_times_slower{.rate = 200, .mean = 200ms, .spread = spread, .keys = 1000};
    EXPECT_GE(simulation.run(60s, ten_times_slower).in_time, 0.85 * 80 * 60);
  });
}

TEST_P(AdaptiveLimitWith, AdaptsWithFewSamples) {
  Simulation simulation(adaptive(16));
  simulation.congest_beyond(2);
  const Stream stream{.rate = 4, .mean = 1s, .spread = GetParam()};
  simulation.run(20min, stream);
  EXPECT_GE(simulation.run(20min, stream).in_time, 0.75 * 2 * 1200);
}

TEST(AdaptiveLimit, DoesNotTakeAMixOfShortAndLongTasksForCongestion) {
  Simulation simulation(adaptive(16));
  // 16 slots serve 734 of these a second.
  const std::vector<Served> served =
      simulation.run_all(30s, {{.rate = 1080, .mean = 2ms}, {.rate = 120, .mean = 200ms}});
  EXPECT_GE(served[0].in_time + served[1].in_time, 0.85 * 734 * 30);
}

TEST(AdaptiveLimit, RisesAgainForOneKeyOrForHeavyTasks) {
  for (const int weight : {1, 4}) {
    Simulation simulation(adaptive(32, weight == 1));
    const Stream stream{.rate = 1000, .weight = weight};
    simulation.congest_beyond(1);
    simulation.run(100s, {.rate = 100, .weight = weight});
    EXPECT_LE(simulation.lowest_limit(), 4);
    simulation.congest_beyond(100);
    simulation.run(10s, stream);
    EXPECT_GE(simulation.highest_limit(), 30);
  }
}

TEST(AdaptiveLimit, FindsTheLeastLimitThatGetsFullThroughputFromTasks) {
  Options options = one_lane({.max_concurrency = 64, .workers = 0, .min_concurrency = 3});
  options.shared_workers = 1;
  ManualExecutor executor(options);
  for (int round = 0; round < 5000; ++round) {
    while (executor.lane(0).post(Job([&] { executor.advance(1ms); }))) {
    }
    executor.run_one();
  }
  EXPECT_GE(executor.stats().lanes[0].limit, 3);
  EXPECT_LE(executor.stats().lanes[0].limit, 4);
  executor.drain();
}

}  // namespace
}  // namespace bulkhead::test
