// The default rule that drops tasks which have no time left to finish.

#include "simulation.hpp"

namespace bulkhead::test {
namespace {

class DeadlineRuleAtLoad : public testing::TestWithParam<double> {};
INSTANTIATE_TEST_SUITE_P(Overload, DeadlineRuleAtLoad, testing::Values(1.3, 2, 3, 10));

TEST_P(DeadlineRuleAtLoad, AnswersMostOfItsCapacityInTime) {
  for_each_kind([](Spread spread, bool is_fair) {
    Simulation simulation({.max_concurrency = 8, .queue_capacity = 2000, .fair = is_fair});
    const Stream stream{.rate = 400 * GetParam(), .spread = spread, .budget = 400ms, .keys = 20};
    EXPECT_GE(simulation.run(5s, stream).in_time, 0.9 * 400 * 5);
  });
}

// Posts a 20 ms task with a budget of 400 ms every 10 ms, and gives how many were in time.
int overload_with_tasks(ManualExecutor& executor, int count) {
  const auto start = executor.now();
  int posted = 0;
  int in_time = 0;
  const std::function<void()> post_those_due = [&] {
    for (; posted < count && start + posted * 10ms <= executor.now(); ++posted) {
      const auto deadline = executor.now() + 400ms;
      const Job task = [&, deadline] {
        for (int half = 0; half < 2; ++half) {
          executor.advance(10ms);
          post_those_due();
        }
        in_time += executor.now() < deadline ? 1 : 0;
      };
      must(executor.lane(0).post(task, {.deadline = deadline}));
    }
  };
  post_those_due();
  executor.run_ready();
  return in_time;
}

TEST(DeadlineRule, WorksForTasksOnOwnAndSharedWorkers) {
  for (const int own : {0, 1}) {
    Options options = one_lane({.max_concurrency = own == 1 ? 1 : 64, .workers = own});
    options.shared_workers = 1 - own;
    ManualExecutor executor(options);
    EXPECT_GE(overload_with_tasks(executor, 1000), 0.9 * 500);
  }
}

TEST(DeadlineRule, StartsATaskThatMeetsNoQueueOrHasNoneBehindIt) {
  ManualExecutor executor(one_lane({}));
  overload_with_tasks(executor, 200);
  const Lane lane = executor.lane(0);
  auto first = lane.run([&] { executor.advance(399ms); }, {.deadline = executor.now() + 400ms});
  auto last = lane.run(nothing, {.deadline = executor.now() + 400ms});
  executor.run_ready();
  EXPECT_EQ(outcome_now(first), Reason::none);
  EXPECT_EQ(outcome_now(last), Reason::none);
}

TEST(DeadlineRule, ForgetsAnOverloadThatHasPassed) {
  for (const Duration pause : {Duration(), Duration(5s)}) {
    ManualExecutor executor(one_lane({}));
    overload_with_tasks(executor, 200);
    executor.advance(pause);
    const Lane lane = executor.lane(0);
    must(lane.post([&] { executor.advance(399ms); }));
    auto late = lane.run(nothing, {.deadline = executor.now() + 400ms});
    must(lane.post(nothing));
    executor.run_ready();
    EXPECT_EQ(outcome_now(late), pause == 0s ? Reason::expired : Reason::none);
  }
}

TEST(DeadlineRule, DoesNotDropShortTasksBecauseOthersAreLong) {
  // The long tasks have a longer budget, the same one, or one that they can never meet.
  for (const auto& [mean, budget] : {std::pair(500ms, 2000ms), {150ms, 200ms}, {400ms, 200ms}}) {
    Simulation simulation({.max_concurrency = 8, .queue_capacity = 1000});
    const std::vector<Served> served = simulation.run_all(
        20s, {{.rate = 400, .mean = 2ms, .budget = 200ms},
              {.rate = 3 / Seconds(mean).count(), .mean = mean, .budget = budget}});
    EXPECT_LE(served[0].dropped, 0.001 * served[0].offered) << mean.count();
  }
}

}  // namespace
}  // namespace bulkhead::test
