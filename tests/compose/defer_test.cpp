#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "fixture.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::test {
namespace {

/// A lane of one slot, first in, first out or fair.
class Defer : public testing::TestWithParam<bool> {
 protected:
  ManualRig rig{{.name = "db", .queue_capacity = 2, .max_wait = 1s, .fair = GetParam()}};
  std::atomic<int> calls = 0;
};

TEST_P(Defer, TakesItsTurnBeyondTheBoundAndKeepsNewWorkOut) {
  std::string order;
  const auto note = [&](char letter) { return Job([&order, letter] { order += letter; }); };
  must(rig.lane.post(note('a')));
  for (const char letter : std::string("bcdef")) {
    EXPECT_TRUE(rig.lane.defer(note(letter)));
  }
  EXPECT_EQ(rig.lane.active(), 1U);
  EXPECT_EQ(rig.lane.pending(), 5U);
  EXPECT_FALSE(rig.lane.post(nothing));
  EXPECT_EQ(rig.executor.run_ready(), 6U);
  EXPECT_EQ(order, "abcdef");
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 6, .refused = 1, .completed = 6}));
}

TEST_P(Defer, OutlastsTimeCloseResetAndDispose) {
  rig.lane.pause();
  rig.lane.close();
  for (int count = 0; count < 10; ++count) {
    EXPECT_TRUE(rig.lane.defer(counting(calls)));
  }
  rig.executor.advance(1h);
  EXPECT_EQ(rig.executor.reset(), 0U);
  EXPECT_EQ(calls, 0);
  rig.executor.dispose();
  EXPECT_EQ(calls, 10);
  EXPECT_TRUE(rig.reported.empty());
}

TEST_P(Defer, RunsAtAShutdownThoughAPermitHoldsTheOnlySlot) {
  const std::optional<Permit> permit = rig.lane.try_acquire();
  EXPECT_TRUE(rig.lane.defer(counting(calls)));
  rig.executor.shutdown();
  EXPECT_EQ(calls, 1);
}

TEST(FairShutdown, DropsATaskThatItsKeysPermitKeepsWaitingAndRefusesItsRetry) {
  for (const std::optional<int> limit : {std::optional<int>(), std::optional(1)}) {
    ManualRig rig(
        {.name = "db", .max_concurrency = 2, .fair = true, .per_key = {.max_concurrency = limit}});
    const std::optional<Permit> permit = rig.lane.try_acquire("holder");
    std::vector<Reason> reasons;
    rig.lane.run("holder", nothing).on_done([&](Future<void> done) {
      reasons = {outcome(done), rig.lane.post("holder", nothing).reason()};
    });
    auto other = rig.lane.run("other", nothing);
    rig.executor.shutdown();
    EXPECT_EQ(reasons, (std::vector{Reason::closed, Reason::closed}));
    EXPECT_EQ(outcome_now(other), Reason::none);
  }
}

TEST_P(Defer, SaysNoAndLeavesTheCallableOnceTheExecutorHasEnded) {
  EXPECT_FALSE(rig.lane.defer(Job()));
  rig.executor.shutdown();
  Job job = counting(calls);
  EXPECT_FALSE(rig.lane.defer(std::move(job)));
  job();  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(calls, 1);
}

TEST_P(Defer, FromManyThreadsRunsExactlyWhatItAcceptedBeforeTheEnd) {
  for (int round = 0; round < 20; ++round) {
    std::atomic<int> accepted = 0;
    calls = 0;
    {
      Rig real(
          {.lanes = {
               {.name = "db", .max_concurrency = 2, .queue_capacity = 1, .fair = GetParam()}}});
      const auto defer_many = [&accepted, lane = real.lane, this] {
        for (int count = 0; count < scaled(2000) && lane.defer(counting(calls)); ++count) {
          ++accepted;
        }
      };
      const std::jthread one(defer_many);
      const std::jthread other(defer_many);
      ASSERT_TRUE(eventually([&] { return calls > 0; }));
      real.executor.reset();
      real.executor.shutdown();
    }
    EXPECT_EQ(calls, accepted);
  }
}

TEST_P(Defer, LeavesTheBoundExactAfterFarMoreThanTheRingHolds) {
  const Rig real({.lanes = {{.name = "db", .queue_capacity = 2, .fair = GetParam()}}});
  real.occupy();
  constexpr int many = scaled(100'000);
  for (int count = 0; count < many; ++count) {
    ASSERT_TRUE(real.lane.defer(counting(calls)));
  }
  EXPECT_EQ(real.lane.pending(), std::size_t{many});
  real.release();
  EXPECT_EQ(calls, many);
  if (!GetParam()) {  // One key cannot fill a fair lane.
    real.finish();
  }
}

INSTANTIATE_TEST_SUITE_P(Fair, Defer, testing::Bool());

}  // namespace
}  // namespace bulkhead::test
