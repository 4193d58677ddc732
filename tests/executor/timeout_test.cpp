#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <stop_token>

#include "captures.hpp"
#include "support/manual_rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

Options one_slot_with_a_spare() { return {.lanes = {{.name = "db", .spare_workers = 1}}}; }

/// Returns once a task has timed out and is stuck at the gate.
void overrun(const Lane& lane, const Gate& gate) {
  const int before = gate.arrivals();
  EXPECT_EQ(outcome(lane.run(gate.task(), {.timeout = 1ms})), Reason::timed_out);
  EXPECT_TRUE(gate.reached_by(before + 1));
}

/// Runs a task of an hour's length, and gives how long after the rig's start it timed out.
Clock::duration time_of_timeout(ManualRig& rig, const TaskOptions& options, Duration wait) {
  Clock::duration time{};
  const Job task = [&] { rig.executor.advance(1h); };
  rig.lane.run(task, options).on_done([&](Future<void> done) {
    EXPECT_EQ(outcome(done), Reason::timed_out);
    time = rig.elapsed();
  });
  rig.executor.advance(wait);
  rig.executor.drain();
  return time;
}

TEST(Timeout, FailsTheFutureEarlyButTheTaskStaysActiveUntilItsBodyEnds) {
  for_each_staffing(1, 1, [](Rig& rig) {
    const auto capture = std::make_shared<int>();
    const auto start = Clock::now();
    EXPECT_EQ(outcome(rig.lane.run(Job([capture, wait = rig.gate.task()] { wait(); }),
                                   {.timeout = a_moment})),
              Reason::timed_out);
    EXPECT_GE(Clock::now() - start, a_moment);
    EXPECT_EQ(capture.use_count(), 2);
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .active = 1}));
    EXPECT_EQ(rig.stats().overrunning, 1U);
    EXPECT_FALSE(rig.lane.try_run(nothing));
    EXPECT_FALSE(rig.executor.drain_for(0s));

    rig.release();
    EXPECT_EQ(capture.use_count(), 1);
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .refused = 1, .failed = 1}));
    EXPECT_EQ(rig.stats().failed_by[Reason::timed_out], 1U);
    EXPECT_EQ(rig.stats().overrunning, 0U);
    EXPECT_EQ(rig.failures.size(), 0U);
    rig.finish();
  });
}

TEST(Timeout, IsNotUsedUpByWaiting) {
  ManualRig rig(1, 1);
  EXPECT_EQ(time_of_timeout(rig, {.timeout = 1s}, 5s), 6s);
}

TEST(Timeout, OfZeroOrLessFailsTheTaskAtItsStart) {
  const Rig rig(3, 0);
  for (const Duration none : {Duration(0s), Duration(-1s), Duration(std::chrono::hours::min())}) {
    EXPECT_EQ(outcome(rig.lane.run(rig.gate.task(), {.timeout = none})), Reason::timed_out);
  }
  rig.finish();
}

TEST(Timeout, ADeadlineBoundsTheRunAsWell) {
  ManualRig rig(1, 0);
  EXPECT_EQ(time_of_timeout(rig, {.timeout = 1min, .deadline = rig.start + 7s}, 5s), 7s);
}

TEST(Timeout, TellsTheTasksTokenAndNotTheNextTasksOrTheCallers) {
  ManualRig rig(1, 1);
  const std::stop_source source;
  const std::function<bool(std::stop_token)> overruns = [&](const std::stop_token& token) {
    rig.executor.advance(1s);
    EXPECT_TRUE(token.stop_requested());
    return true;
  };
  const std::function<bool(std::stop_token)> looks = &std::stop_token::stop_requested;
  EXPECT_EQ(outcome(rig.lane.run(overruns, {.stop = source.get_token(), .timeout = 1s})),
            Reason::timed_out);
  EXPECT_FALSE(rig.lane.run(looks).get());
  EXPECT_FALSE(rig.lane.run(looks, {.timeout = 1h}).get());
  EXPECT_FALSE(source.stop_requested());
}

TEST(Timeout, ASlowStopCallbackDelaysNoOtherTimer) {
  const Rig rig(2, 0);
  const Gate slow;
  const std::function<void(std::stop_token)> task = [wait = rig.gate.task(),
                                                     react = slow.task()](const auto& token) {
    const std::stop_callback callback(token, react);
    wait();
  };
  must(rig.lane.post(task, {.timeout = a_moment}));
  ASSERT_TRUE(slow.reached_by(1));
  EXPECT_EQ(outcome(rig.lane.run(rig.gate.task(), {.timeout = 1ms})), Reason::timed_out);
}

TEST(Timeout, ALateResultIsDestroyedAndALateExceptionIsNotASecondOutcome) {
  const Rig rig(2, 0);
  const auto result = std::make_shared<int>();
  const auto late_result = [result, wait = rig.gate.task()] {
    wait();
    return std::shared_ptr(result);
  };
  const Job late_exception = [wait = rig.gate.task()] {
    wait();
    throw TaskError();
  };
  EXPECT_EQ(outcome(rig.lane.run(late_result, {.timeout = 1ms})), Reason::timed_out);
  Future<void> kept = rig.lane.run(late_exception, {.timeout = 1ms});
  kept.wait();
  rig.release();
  EXPECT_EQ(outcome(kept), Reason::timed_out);
  EXPECT_EQ(result.use_count(), 2);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .failed = 2}));
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(Timeout, ThatRacesTheEndOfTheBodyIsCountedAsTheFutureTellsIt) {
  const Rig rig(one_slot_with_a_spare());
  Counts expected{.accepted = 1000};
  for (std::uint64_t round = 0; round < expected.accepted; ++round) {
    const Job task = [round] { spin_for(std::chrono::microseconds(round % 200)); };
    const Reason reason = outcome(rig.lane.run(task, {.timeout = 50us}));
    ++(reason == Reason::timed_out ? expected.failed : expected.completed);
  }
  rig.release();
  EXPECT_EQ(rig.counts(), expected);
  rig.finish();
}

TEST(SpareWorkers, DoNotRaiseTheLimitByThemselves) {
  const Rig rig(one_slot_with_a_spare());
  rig.occupy();
  EXPECT_FALSE(rig.lane.run(nothing).wait_for(a_moment));
}

TEST(SpareWorkers, CarryOnBesideATaskThatOverranAndDrainStillWaitsForIt) {
  const Rig rig(one_slot_with_a_spare());
  overrun(rig.lane, rig.gate);
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .completed = 1, .active = 1}));
  EXPECT_EQ(rig.stats().slots_in_use, 0);
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
  rig.finish();
}

TEST(SpareWorkers, StartTheTaskThatAlreadyWaits) {
  const Rig rig(one_slot_with_a_spare());
  must(rig.lane.post(rig.gate.task(), {.timeout = a_moment}));
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
}

TEST(SpareWorkers, WhenNoneIsFreeTheSlotStaysHeld) {
  const Rig rig(one_slot_with_a_spare());
  overrun(rig.lane, rig.gate);
  overrun(rig.lane, rig.gate);
  EXPECT_EQ(rig.stats().overrunning, 2U);
  EXPECT_EQ(rig.stats().slots_in_use, 1);
  EXPECT_FALSE(rig.lane.try_run(nothing));
  rig.finish();
}

TEST(SpareWorkers, AreFreeAgainOnceTheOverrunEnds) {
  const Rig rig(one_slot_with_a_spare());
  for (int round = 0; round < 5; ++round) {
    const Gate gate;
    overrun(rig.lane, gate);
    EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
    gate.open();
    rig.lane.drain();
  }
  rig.finish();
}

TEST(SpareWorkers, StandInForASharedWorkerAndFreeEverySlotOfAHeavyTask) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 3, .spare_workers = 1, .workers = 0}},
                 .shared_workers = 1});
  EXPECT_EQ(outcome(rig.lane.run(rig.gate.task(), {.weight = 3, .timeout = 1ms})),
            Reason::timed_out);
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.weight = 3})), Reason::none);
  rig.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .completed = 1, .failed = 1}));
  rig.finish();
}

TEST(SpareWorkers, ServeTheQueueDuringAShutdownWhoseReportStillNamesTheLane) {
  Rig rig(one_slot_with_a_spare());
  overrun(rig.lane, rig.gate);
  rig.lane.pause();
  Future<void> queued = rig.lane.run(nothing);
  const BlockedCall ending([&] { rig.executor.shutdown(); });
  EXPECT_EQ(outcome(queued), Reason::none);
  EXPECT_EQ(rig.executor.shutdown(0s).stuck, std::vector<std::string>{"db"});
  rig.gate.open();
}

}  // namespace
}  // namespace bulkhead::test
