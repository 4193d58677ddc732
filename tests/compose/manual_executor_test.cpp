#include <filesystem>
#include <memory>
#include <random>
#include <string>

#include "fixture.hpp"

namespace bulkhead::test {
namespace {

std::ptrdiff_t threads_of_this_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// Every ending of a random mix of tasks, with its time.
std::string play_a_mix() {
  ManualExecutor executor({.lanes = {{.name = "fair",
                                      .max_concurrency = 3,
                                      .queue_capacity = 12,
                                      .fair = true,
                                      .target_wait = 20ms},
                                     {.name = "fifo", .max_concurrency = 2, .queue_capacity = 8}}});
  std::minstd_rand random(7);
  const auto some_time = [&] { return std::chrono::milliseconds(random() % 30); };
  std::string log;
  for (int number = 0; number < 3000; ++number) {
    const Job task = [&executor, length = some_time() / 4] { executor.advance(length); };
    TaskOptions options{.deadline = executor.now() + 4 * some_time()};
    options.delay = number % 5 == 0 ? some_time() : 0ms;
    const Lane lane = executor.lane(random() % 2);
    lane.run(std::to_string(random() % 5), task, options).on_done([&, number](Future<void> done) {
      log += std::to_string(number) + std::string(to_string(outcome(done))) +
             std::to_string(executor.now().time_since_epoch().count()) + "\n";
    });
    executor.advance(1ms);
    if (number % 2 == 0) {
      executor.run_one();
    }
  }
  executor.drain();
  return log;
}

TEST(ManualExecutor, TheSameCallsGiveTheSameResult) {
  const std::string first = play_a_mix();
  EXPECT_TRUE(mentions(first, {"none", "expired", "queue_full", "overloaded", "timed_out"}));
  for (int again = 0; again < 3; ++again) {
    EXPECT_TRUE(play_a_mix() == first);
  }
}

TEST(ManualExecutor, HasNoThreadAndRunsNothingUntilItIsAsked) {
  const auto before = threads_of_this_process();
  ManualRig rig(2, 4);
  must(rig.lane.post([&] { must(rig.lane.post(nothing)); }));
  must(rig.lane.post(nothing, {.timeout = 1h}));
  rig.executor.advance(1min);
  EXPECT_LE(threads_of_this_process(), before);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .active = 2}));
  EXPECT_TRUE(rig.executor.run_one());
  EXPECT_EQ(rig.executor.run_ready(), 2U);
  EXPECT_FALSE(rig.executor.run_one());
  EXPECT_EQ(rig.elapsed(), 1min);
}

TEST(ManualExecutor, LanesTakeTurns) {
  ManualExecutor executor({.partitions = 2});
  std::string order;
  for (const std::size_t lane : {0, 0, 0, 1, 1}) {
    must(executor.lane(lane).post(Job([&order, lane] { order += std::to_string(lane); })));
  }
  executor.run_ready();
  EXPECT_EQ(order, "01010");
}

TEST(ManualExecutor, AWaitThatNothingCouldEndThrowsAndLeavesTheClockAlone) {
  ManualRig rig(1, 1);
  rig.lane.pause();
  auto future = rig.lane.run(nothing);
  EXPECT_EQ(reason_thrown_by([&] { future.wait(); }), Reason::would_deadlock);
  EXPECT_EQ(reason_thrown_by([&] { rig.executor.drain(); }), Reason::would_deadlock);
  EXPECT_EQ(rig.elapsed(), 0s);
  EXPECT_FALSE(future.wait_for(1h));
  EXPECT_FALSE(rig.executor.drain_for(1h));
  EXPECT_EQ(rig.elapsed(), 2h);
  rig.lane.resume();
  EXPECT_EQ(outcome(future), Reason::none);
}

TEST(ManualExecutor, ATaskMayWaitForAnotherWhileASlotIsFree) {
  ManualRig rig(3, 4);
  std::function<int(int)> nest = [&](int depth) {
    return depth == 0 ? 0 : rig.lane.run([&, depth] { return nest(depth - 1); }).get() + 1;
  };
  EXPECT_EQ(nest(3), 3);
  EXPECT_EQ(reason_thrown_by([&] { nest(4); }), Reason::would_deadlock);
  rig.executor.drain();
  EXPECT_EQ(rig.lane.active(), 0U);
}

TEST(ManualExecutor, ATaskMayDestroyIt) {
  for (const bool waits : {false, true}) {
    auto executor = std::make_unique<ManualExecutor>(Options{.partitions = 1});
    auto destroyer = executor->run([&] { executor.reset(); });
    auto follower = executor->run(nothing);
    if (waits) {
      destroyer.wait();
    } else {
      executor->run_one();
    }
    EXPECT_EQ(outcome_now(destroyer), Reason::none);
    EXPECT_EQ(outcome_now(follower), Reason::none);
  }
}

TEST(ManualExecutor, ATimersCallbackMayDestroyIt) {
  auto executor = std::make_unique<ManualExecutor>(Options{.partitions = 1});
  auto follower = executor->run(nothing);
  executor->run(nothing, {.max_wait = 1s}).on_done([&](Future<void> done) {
    EXPECT_EQ(outcome(done), Reason::expired);
    executor.reset();
  });
  executor->advance(2s);
  EXPECT_EQ(outcome_now(follower), Reason::none);
}

TEST(ManualExecutor, ItsDestructorRunsWhatWasAccepted) {
  Future<void> future;
  {
    ManualRig rig(1, 1);
    rig.lane.pause();
    future = rig.lane.run(nothing);
  }
  EXPECT_EQ(outcome_now(future), Reason::none);
}

}  // namespace
}  // namespace bulkhead::test
