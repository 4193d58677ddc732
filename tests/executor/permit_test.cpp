#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <stop_token>
#include <vector>

#include "heap.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

TEST(Permit, HoldsSlotsWithNoThreadAndCountsAsATask) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 4, .workers = 1}}});
  rig.occupy();
  Permit heavy = rig.lane.try_acquire({.weight = 2}).value();
  {
    const Permit light = rig.lane.acquire().get();
    EXPECT_EQ(rig.stats().slots_in_use, 4);
    EXPECT_FALSE(rig.lane.try_acquire());
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .refused = 1, .active = 3}));
  }
  heavy.release();
  heavy.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .refused = 1, .completed = 2, .active = 1}));
  rig.finish();
}

TEST(Permit, IsRefusedForTheSameReasonsAsATask) {
  const Rig rig(1, 0);
  const std::stop_source source;
  source.request_stop();
  const auto refusal = [&](const TaskOptions& options) {
    EXPECT_FALSE(rig.lane.try_acquire(options));
    return rig.lane.acquire(options).admission().reason();
  };
  EXPECT_EQ(refusal({.weight = 0}), Reason::bad_weight);
  EXPECT_EQ(refusal({.weight = 2}), Reason::bad_weight);
  EXPECT_EQ(refusal({.stop = source.get_token()}), Reason::cancelled);
  EXPECT_EQ(refusal({.deadline = Clock::now()}), Reason::expired);
  rig.occupy();
  EXPECT_EQ(refusal({}), Reason::queue_full);
}

TEST(Permit, MovesAndIsReleasedOnAnyThreadOrByAssignment) {
  const Rig rig(2, 0);
  Permit permit = rig.lane.try_acquire().value();
  permit = rig.lane.try_acquire().value();
  EXPECT_EQ(rig.lane.active(), 1U);
  std::thread([moved = std::move(permit)]() mutable { moved.release(); }).join();
  EXPECT_EQ(rig.lane.active(), 0U);
  rig.finish();
}

TEST(Permit, QueuesInOneOrderWithTasks) {
  for_each_staffing(1, 4, [](Rig& rig) {
    Log<int> order;
    Permit first = rig.lane.try_acquire().value();
    must(rig.lane.post(order.task(1)));
    Future<Permit> second = rig.lane.acquire();
    Future<void> last = rig.lane.run(order.task(2));
    EXPECT_EQ(rig.lane.pending(), 3U);

    first.release();
    Permit held = second.get();
    EXPECT_EQ(order.entries(), std::vector{1});
    EXPECT_FALSE(last.wait_for(a_moment));
    held.release();
    EXPECT_EQ(outcome(last), Reason::none);
    rig.finish();
  });
}

TEST(Permit, DoesNotPassACallerThatWaitsForRoom) {
  const Rig rig(2, 0);
  Permit held = rig.lane.acquire().get();
  BlockedCall heavy(
      [&] { must(rig.lane.post(nothing, {.weight = 2, .wait_for_room = patience})); });
  EXPECT_EQ(rig.lane.acquire({.wait_for_room = a_moment}).admission().reason(), Reason::queue_full);
  held.release();
  heavy.join();
  rig.finish();
}

TEST(Permit, CountsInThePeakAfterABurstOfOthers) {
  const Rig rig(8, 0);
  for (int permit = 0; permit < 20'000; ++permit) {
    rig.lane.acquire().get().release();
  }
  {
    std::array<Permit, 8> held;
    std::ranges::generate(held, [&] { return rig.lane.acquire().get(); });
  }
  EXPECT_EQ(rig.stats().peak_active, 8U);
}

TEST(Permit, IsGrantedByAReleaseWhileEveryWorkerIsStuck) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 3, .workers = 1}}});
  rig.occupy();
  Permit held = rig.lane.try_acquire({.weight = 2}).value();
  must(rig.lane.post(nothing));  // It will hold a slot, but find no worker.
  pid_t granted_on = 0;
  rig.lane.acquire().on_done([&](Future<Permit>) { granted_on = gettid(); });
  held.release();
  EXPECT_EQ(granted_on, gettid());
  rig.finish();
}

TEST(Permit, BehindOthersAndATaskIsGrantedInOrderWhileEveryWorkerIsStuck) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 4, .workers = 1}}});
  rig.occupy();
  std::optional<Permit> held = rig.lane.try_acquire({.weight = 3});
  const std::stop_source source;
  const Future<Permit> cancelled = rig.lane.acquire({.stop = source.get_token()});
  must(rig.lane.post(nothing));
  Future<Permit> first = rig.lane.acquire({.weight = 2});
  const Future<Permit> second = rig.lane.acquire();
  const Future<Permit> third = rig.lane.acquire();
  source.request_stop();
  EXPECT_FALSE(first.ready());
  held.reset();
  ASSERT_TRUE(first.ready());
  EXPECT_FALSE(second.ready());
  first.get().release();
  EXPECT_TRUE(second.ready() && third.ready());
}

TEST(Permit, ThatWaitsIsDroppedAsATaskIs) {
  Rig rig(1, 1);
  const std::stop_source source;
  rig.occupy();
  EXPECT_EQ(outcome(rig.lane.acquire({.max_wait = 1ms})), Reason::expired);
  Future<Permit> future = rig.lane.acquire({.stop = source.get_token()});
  source.request_stop();
  EXPECT_EQ(outcome_now(future), Reason::cancelled);
  future = rig.lane.acquire();
  EXPECT_EQ(rig.executor.reset(), 1U);
  EXPECT_EQ(outcome_now(future), Reason::reset);
  rig.finish();
}

TEST(Permit, ThatIsHeldSurvivesItsStopTokenAndReset) {
  Rig rig(1, 1);
  const std::stop_source source;
  const Permit permit = rig.lane.acquire({.stop = source.get_token()}).get();
  source.request_stop();
  EXPECT_EQ(rig.executor.reset(), 0U);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .active = 1}));
}

TEST(Permit, WhoseFutureIsAbandonedFreesItsSlots) {
  const Rig rig(1, 2);
  rig.lane.acquire().wait();
  rig.occupy();
  (void)rig.lane.acquire();
  rig.finish();
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(Permit, IsTakenBackByItsTimeoutAndALaterReleaseIsHarmless) {
  const Rig rig(1, 2);
  Permit tried = rig.lane.try_acquire({.timeout = 1ms}).value();
  Permit queued = rig.lane.acquire({.timeout = a_moment}).get();
  rig.occupy();
  tried.release();
  queued.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .failed = 2, .active = 1}));
  EXPECT_EQ(rig.stats().failed_by[Reason::timed_out], 2U);
  rig.finish();
}

TEST(Permit, ReleasedBeforeItsTimeoutCompletesAndLeavesNoTimer) {
  const Rig rig(1, 0);
  constexpr int permits = scaled(200'000);
  const std::int64_t before = bytes_in_use();
  for (int count = 0; count < permits; ++count) {
    rig.lane.try_acquire({.timeout = 1h}).value().release();
  }
  EXPECT_LT(bytes_in_use() - before, flat_memory(permits));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = permits, .completed = permits}));
}

TEST(Permit, DrainWaitsForIt) {
  const Rig rig(1, 0);
  Permit permit = rig.lane.try_acquire().value();
  const BlockedCall whole([&] { rig.executor.drain(); });
  const BlockedCall lane([&] { rig.lane.drain(); });
  permit.release();
}

TEST(Permit, ShutdownDropsOnlyWhatAHeldPermitWouldHaveToUnblock) {
  Permit permit;
  Rig rig(2, 5);
  permit = rig.lane.try_acquire().value();
  rig.occupy();
  Future<void> fits_beside = rig.lane.run(nothing);
  Future<void> needs_its_slot = rig.lane.run(nothing, {.weight = 2});
  Future<Permit> so_does_this = rig.lane.acquire({.weight = 2});
  Future<void> fits_after_those = rig.lane.run(nothing);
  BlockedCall ending([&] { rig.executor.shutdown(); });
  rig.gate.open();
  ending.join();
  EXPECT_EQ(outcome_now(fits_beside), Reason::none);
  EXPECT_EQ(outcome_now(needs_its_slot), Reason::closed);
  EXPECT_EQ(outcome_now(so_does_this), Reason::closed);
  EXPECT_EQ(outcome_now(fits_after_those), Reason::none);
}

TEST(Permit, MayBeReleasedAfterOrWhileItsExecutorEnds) {
  for (int round = 0; round < 50; ++round) {
    auto rig = std::make_unique<Rig>(3, 1);
    const Permit late = rig->lane.try_acquire({.timeout = 1h}).value();
    const Future<Permit> untaken = rig->lane.acquire();
    Permit racing = rig->lane.try_acquire().value();
    Future<void> waiting = rig->lane.run(nothing);
    race(2, [&](int thread) { thread == 0 ? rig.reset() : racing.release(); });
    const Reason reason = outcome(waiting);
    EXPECT_TRUE(reason == Reason::none || reason == Reason::closed);
  }
}

TEST(Permit, AChainOfCallbacksDoesNotRecurse) {
  constexpr int chain = 5000;
  const Rig rig(1, chain);
  Permit first = rig.lane.try_acquire().value();
  int depth = 0;
  int deepest = 0;
  int calls = 0;
  for (int link = 0; link < chain; ++link) {
    rig.lane.acquire().on_done([&](Future<Permit> granted) {
      deepest = std::max(deepest, ++depth);
      granted.get().release();
      --depth;
      ++calls;
    });
  }
  first.release();
  rig.finish();
  EXPECT_EQ(calls, chain);
  EXPECT_EQ(deepest, 1);
}

TEST(Permit, ExcludesTasksAndOtherPermitsAndPassesWritesOn) {
  const Rig rig(1, 8);
  int unguarded = 0;
  const Job increment = [&] { ++unguarded; };
  race(3, [&](int thread) {
    for (int done = 0; done < 1000; ++done) {
      if (thread == 0) {
        rig.lane.run(increment).get();
        continue;
      }
      std::optional<Permit> permit = thread == 1 ? rig.lane.try_acquire() : std::nullopt;
      if (!permit) {
        permit = rig.lane.acquire().get();
      }
      increment();
    }
  });
  EXPECT_EQ(unguarded, 3000);
  rig.finish();
}

TEST(Permit, IsTakenBackAtItsDeadline) {
  const Rig rig(1, 1);
  std::optional<Permit> permit;
  Clock::time_point deadline;
  ASSERT_TRUE(eventually([&] {  // On a busy machine the deadline may pass before the call.
    deadline = Clock::now() + a_moment;
    permit = rig.lane.try_acquire({.deadline = deadline});
    return permit.has_value();
  }));
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
  EXPECT_GE(Clock::now(), deadline);
}

TEST(Permit, ThatIsHeldDoesNotUseUpAGraceOrMakeItsLaneStuck) {
  Rig rig(1, 1);
  const Permit permit = rig.lane.try_acquire().value();
  must(rig.lane.post(nothing));
  const ShutdownReport report = rig.executor.shutdown(std::chrono::hours::max());
  EXPECT_EQ(report.dropped, 1U);
  EXPECT_TRUE(report.stuck.empty());
}

TEST(Permit, ShutdownDoesNotWaitForATaskThatOnlyAHeldPermitCouldUnblock) {
  for (const std::string_view waiters_lane : {"web", "db"}) {
    Rig rig({.lanes = {{.name = "db", .max_concurrency = 3}, {.name = "web"}}});
    const Permit permit = rig.lane.try_acquire({.weight = 2}).value();
    Future<void> waiter = rig.executor.lane(waiters_lane).run(Job([&] {
      (void)rig.lane.acquire({.weight = 2}).get();
    }));
    rig.executor.shutdown();
    EXPECT_EQ(outcome_now(waiter), Reason::closed);
  }
}

TEST(Permit, ShutdownKeepsWhatWaitsForAPermitThatARunningTaskHolds) {
  Rig rig({.lanes = {{.name = "db"}, {.name = "web"}}});
  must(rig.executor.lane("web").post(Job([&, wait = rig.gate.task()] {
    const Permit permit = rig.lane.try_acquire().value();
    wait();
  })));
  ASSERT_TRUE(rig.gate.reached_by(1));
  Future<void> waiting = rig.lane.run(nothing);
  const BlockedCall ending([&] { rig.executor.shutdown(); });
  rig.gate.open();
  EXPECT_EQ(outcome(waiting), Reason::none);
}

TEST(Permit, ItsCallbackMayWaitForWorkBehindAnotherPermitsCallback) {
  const Rig rig(1, 5);
  const Rig other(1, 5);
  Permit held = rig.lane.try_acquire().value();
  Log<Reason> outcomes;
  rig.lane.acquire().on_done([&](Future<Permit> granted) {
    granted.get().release();
    outcomes.add(outcome(rig.lane.run(nothing)));
    other.lane.acquire().get().release();
    EXPECT_TRUE(other.executor.drain_for(patience));
  });
  rig.lane.acquire().on_done([&](Future<Permit> granted) { outcomes.add(outcome(granted)); });
  held.release();
  EXPECT_EQ(outcomes.entries(), std::vector(2, Reason::none));
}

}  // namespace
}  // namespace bulkhead::test
