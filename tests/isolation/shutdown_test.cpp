// Nothing that users do keeps an executor from ending.

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <cstddef>
#include <stop_token>
#include <thread>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "user_code.hpp"

namespace bulkhead::test {
namespace {

/// Submits a task again whenever it is dropped, until it is refused.
void keep_submitting(const Lane& lane, Log<Reason>& refusals) {
  lane.run(nothing).on_done([lane, &refusals](Future<void> future) {
    future.admission() ? keep_submitting(lane, refusals) : refusals.add(outcome(future));
  });
}

TEST(ShutdownBesideAHeldPermit, EndsACallbackThatSubmitsItsDroppedTaskAgain) {
  for (const bool has_grace : {true, false}) {
    Log<Reason> refusals;
    Rig rig(1, 5);
    const Permit held = rig.lane.acquire().get();
    keep_submitting(rig.lane, refusals);
    has_grace ? (void)rig.executor.shutdown(100ms) : rig.executor.shutdown();
    EXPECT_TRUE(eventually([&] { return refusals.size() > 0; }));
    EXPECT_EQ(refusals.entries(), std::vector{Reason::closed});
  }
}

TEST(ShutdownBesideAHeldPermit, KeepsItsGraceWithOneInEachOfThousandsOfLanes) {
  constexpr int lanes = scaled(10'000);
  Executor executor({.partitions = lanes,
                     .each = {.queue_capacity = 1, .workers = 0},
                     .shared_workers = 1,
                     .on_error = ignore_failure});
  std::vector<Permit> held;
  for (std::size_t index = 0; index < lanes; ++index) {
    held.push_back(executor.lane(index).acquire().get());
    must(executor.lane(index).post(nothing));
  }
  const auto start = Clock::now();
  EXPECT_EQ(executor.shutdown(100ms).dropped, lanes);
  EXPECT_LT(Clock::now() - start, 10s);
}

TEST(Disposal, StopsTheTokensOfRunningTasks) {
  for_each_staffing(2, 0, [](Rig& rig) {
    rig.gate.open();
    const auto wait_for_stop = [&](const std::stop_token& token) {
      rig.gate.task()();
      return eventually([&] { return token.stop_requested(); });
    };
    Future<bool> plain = rig.lane.run(wait_for_stop);
    Future<bool> timed = rig.lane.run(wait_for_stop, {.timeout = 1h});
    ASSERT_TRUE(rig.gate.reached_by(2));
    rig.executor.dispose();
    EXPECT_TRUE(plain.get());
    EXPECT_TRUE(timed.get());
  });
}

TEST(IdleBackgroundLane, EndsWhileItsCpuStaysBusy) {
  const int cpu = sched_getcpu();
  std::atomic<bool> has_given_up = false;
  const Gate spinning;
  spinning.open();
  const std::jthread busy([&](const std::stop_token& stop) {
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    EXPECT_EQ(sched_setaffinity(0, sizeof(only), &only), 0);
    spinning.task()();
    const auto give_up = Clock::now() + patience;
    while (!stop.stop_requested() && !has_given_up) {
      has_given_up = Clock::now() > give_up;
    }
  });
  ASSERT_TRUE(spinning.reached_by(1));
  for (int round = 0; round < 3; ++round) {
    const Executor executor(
        {.lanes = {{.name = "batch", .cpu = CpuClass::background, .affinity = {cpu}}}});
  }
  EXPECT_FALSE(has_given_up);
}

}  // namespace
}  // namespace bulkhead::test
