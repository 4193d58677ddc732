#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <vector>

#include "captures.hpp"
#include "heap.hpp"
#include "support/manual_rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using Hours = std::chrono::hours;
using CoarseTime = std::chrono::time_point<Clock, Hours>;

TEST(Time, ConversionsSaturateInsteadOfOverflowing) {
  using std::chrono::nanoseconds;
  using Seconds = std::chrono::duration<double>;
  EXPECT_EQ(Duration(Seconds(1.5)).count(), 1'500'000'000);
  EXPECT_EQ(Duration(Hours::max()).count(), nanoseconds::max().count());
  EXPECT_EQ(Duration(Hours::min()).count(), nanoseconds::min().count());
  EXPECT_EQ(Duration(Seconds::max()).count(), nanoseconds::max().count());
  EXPECT_EQ(Deadline(CoarseTime::max()).time_since_epoch().count(), nanoseconds::max().count());
}

TEST(Time, AnOddUnitIsConvertedExactlyEnough) {
  const std::chrono::duration<std::int64_t, std::ratio<1, 90'000>> ticks = std::chrono::years(50);
  EXPECT_LT(std::chrono::abs(Duration(ticks) - std::chrono::years(50)), 1us);
}

TEST(Time, TheLongestLimitsMeanForEver) {
  const Rig rig(1, 10);
  rig.occupy();
  std::vector<Future<void>> futures;
  for (const Duration longest : {Duration(Hours::max()), Duration(Clock::duration::max() - 1s),
                                 Duration(Hours(24 * 365 * 291))}) {
    futures.push_back(rig.lane.run(nothing, {.max_wait = longest, .timeout = longest}));
  }
  futures.push_back(rig.lane.run(nothing, {.deadline = Clock::time_point::max()}));
  futures.push_back(rig.lane.run(nothing, {.deadline = CoarseTime::max()}));
  EXPECT_FALSE(futures.front().wait_for(a_moment));
  rig.gate.open();
  for (Future<void>& future : futures) {
    EXPECT_EQ(outcome(future), Reason::none);
  }
}

TEST(Expiry, APastDeadlineIsRefusedEvenWithASlotFree) {
  const Rig rig(1, 5);
  for (const Deadline past : {Deadline(Clock::now()), Deadline(Clock::time_point()),
                              Deadline(Clock::time_point::min()), Deadline(CoarseTime::min())}) {
    EXPECT_EQ(rig.lane.post(nothing, {.deadline = past}).reason(), Reason::expired);
  }
  EXPECT_EQ(rig.counts(), Counts{.refused = 4});
}

TEST(Expiry, AMaxWaitOfZeroOrLessIsAcceptedAndThenDropped) {
  const Rig rig(1, 5);
  for (const Duration none : {Duration(0s), Duration(-1s), Duration(Hours::min())}) {
    EXPECT_EQ(outcome(rig.lane.run(throwing, {.max_wait = none})), Reason::expired);
  }
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .dropped = 3}));
}

TEST(Expiry, DropsATaskOnTimeAndNoSoonerWhileEveryWorkerIsStuck) {
  for_each_staffing(1, 2, [](Rig& rig) {
    rig.occupy();
    Future<void> older = rig.lane.run(nothing, {.max_wait = 1h});
    const auto start = Clock::now();
    EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = a_moment})), Reason::expired);
    EXPECT_GE(Clock::now() - start, a_moment);
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 3, .dropped = 1, .active = 1, .pending = 1}));
    rig.finish();
    EXPECT_EQ(outcome(older), Reason::none);
  });
}

TEST(Expiry, TheEarlierOfMaxWaitAndDeadlineCounts) {
  const ManualRig rig(1, 2);
  rig.lane.pause();
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = 1h, .deadline = rig.start + 1s})),
            Reason::expired);
  EXPECT_EQ(rig.elapsed(), 1s);
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = 2s, .deadline = rig.start + 1h})),
            Reason::expired);
  EXPECT_EQ(rig.elapsed(), 3s);
}

TEST(Expiry, TheLanesMaxWaitIsTheDefaultForItsTasksAndPermits) {
  const ManualRig rig({.name = "db", .max_wait = 1s});
  rig.lane.pause();
  Future<void> patient = rig.lane.run(nothing, {.max_wait = 1h});
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::expired);
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.timeout = 1h})), Reason::expired);
  EXPECT_EQ(outcome(rig.lane.acquire()), Reason::expired);
  EXPECT_EQ(rig.elapsed(), 3s);
  EXPECT_EQ(rig.executor.stats().lanes.front().max_wait, 1s);
  rig.lane.resume();
  EXPECT_EQ(outcome(patient), Reason::none);
}

TEST(Expiry, LeavesATaskThatHasStarted) {
  ManualRig rig(1, 1);
  const Job outlasts_its_max_wait = [&] { rig.executor.advance(2s); };
  EXPECT_EQ(outcome(rig.lane.run(outlasts_its_max_wait, {.max_wait = 1s})), Reason::none);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .completed = 1}));
}

TEST(Expiry, OfAHeavyTaskAtTheHeadStartsTheLightOnes) {
  for_each_staffing(3, 5, [](Rig& rig) {
    rig.occupy();
    must(rig.lane.post(nothing, {.weight = 3, .max_wait = a_moment}));
    post_many(rig.lane, 2, rig.gate.task());
    EXPECT_TRUE(rig.gate.reached_by(3));
  });
}

TEST(Expiry, DestroysTheCapturesOnACallbackThreadAndThenRunsTheCallbackThere) {
  const Rig rig(1, 1);
  rig.occupy();
  std::atomic<pid_t> destroyer = 0;
  std::atomic<pid_t> called_on = 0;
  // A callback that comes too late runs at once, on this thread.
  bool attached_in_time = false;
  for (auto lead = a_moment; !attached_in_time; lead *= 2) {
    destroyer = called_on = 0;
    const auto earliest_expiry = Clock::now() + lead;
    rig.lane.run(holding(on_destruction([&] { destroyer = gettid(); })), {.max_wait = lead})
        .on_done([&, tester = gettid()](Future<void> done) {
          EXPECT_EQ(outcome(done), Reason::expired);
          EXPECT_TRUE(gettid() == tester || gettid() == destroyer);
          called_on = gettid();
        });
    attached_in_time = Clock::now() < earliest_expiry;
    ASSERT_TRUE(eventually([&] { return destroyer != 0 && called_on != 0; }));
  }
  EXPECT_NE(called_on, gettid());
}

TEST(Expiry, ASlowCallbackDelaysNoTimerAndNoTask) {
  const Rig rig({.partitions = 2, .each = {.queue_capacity = 1}});
  const Gate slow;
  rig.occupy();
  must(rig.lane.post(holding(on_destruction(slow.task())), {.max_wait = a_moment}));
  ASSERT_TRUE(slow.reached_by(1));

  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = 1ms})), Reason::expired);
  }
  const Lane other = rig.executor.lane(1);
  EXPECT_EQ(outcome(other.run(nothing)), Reason::none);
  EXPECT_EQ(outcome(other.run(rig.gate.task(), {.timeout = 1ms})), Reason::timed_out);
  rig.gate.open();
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
  slow.open();
  rig.finish();
}

TEST(Expiry, AStormOfTimersInOneLaneDoesNotHoldUpAnothers) {
  constexpr int storm = scaled(100'000);
  std::atomic<int> expired = 0;
  const Rig rig({.lanes = {{.name = "storm", .queue_capacity = storm}, {.name = "calm"}},
                 .on_error = [&](const Failure&) { ++expired; }});
  const Lane calm = rig.executor.lane("calm");
  rig.lane.pause();
  calm.pause();
  int expired_before_calm = 0;
  // The storm must be wholly queued when it breaks, however slowly this machine submits.
  bool queued_in_time = false;
  for (auto lead = 100ms; !queued_in_time; lead *= 2) {
    expired = 0;
    const auto breaks = Clock::now() + lead;
    for (int count = 0; count < storm; ++count) {
      (void)rig.lane.post(nothing, {.deadline = breaks});
    }
    calm.run(nothing, {.deadline = breaks + 1us}).on_done([&](Future<void> done) {
      expired_before_calm = expired;
      EXPECT_EQ(outcome(done), Reason::expired);
    });
    queued_in_time = Clock::now() < breaks;
    rig.executor.drain();
  }
  EXPECT_EQ(expired, storm);
  EXPECT_LT(expired_before_calm, storm / 2);
}

TEST(Expiry, AMillionTasksBehindALiveOneNeverFillTheLaneOrTheHeap) {
  constexpr int tasks = scaled(1'000'000);
  constexpr int burst = 500;
  std::atomic<int> expired = 0;
  const Rig rig({.lanes = {{.name = "db", .queue_capacity = burst + 1}},
                 .on_error = [&](const Failure&) { ++expired; }});
  rig.occupy();
  Future<void> live = rig.lane.run(nothing);
  const std::int64_t before = bytes_in_use();
  for (int posted = burst; posted <= tasks; posted += burst) {
    post_many(rig.lane, burst, nothing, {.max_wait = 1us});
    ASSERT_TRUE(eventually([&] { return expired == posted; }));
  }
  EXPECT_LT(bytes_in_use() - before, flat_memory(tasks));
  EXPECT_EQ(rig.stats().dropped_by[Reason::expired], std::uint64_t{tasks});
  rig.finish();
  EXPECT_EQ(outcome(live), Reason::none);
}

TEST(Expiry, AMillionTasksThatFinishEarlyLeaveNoTimersBehind) {
  constexpr int tasks = scaled(1'000'000);
  constexpr int burst = 500;
  const Rig rig(1, burst);
  const std::int64_t before = bytes_in_use();
  for (int posted = 0; posted < tasks; posted += 2 * burst) {
    post_many(rig.lane, burst, nothing, {.timeout = 1h});
    rig.lane.drain();
    post_many(rig.lane, burst, nothing, {.max_wait = 1h});
    rig.lane.drain();
  }
  EXPECT_LT(bytes_in_use() - before, flat_memory(tasks));
}

}  // namespace
}  // namespace bulkhead::test
