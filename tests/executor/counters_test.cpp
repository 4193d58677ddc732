#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using std::chrono::nanoseconds;

/// A lane's histogram must agree with the bounds that the test measured around each task.
void expect_between(const Histogram& histogram, std::vector<nanoseconds> at_least,
                    std::vector<nanoseconds> at_most) {
  ASSERT_EQ(histogram.count(), at_least.size());
  std::ranges::sort(at_least);
  std::ranges::sort(at_most);
  for (const double q : {0.25, 0.5, 0.9}) {
    const auto rank = static_cast<std::size_t>(q * static_cast<double>(at_least.size()));
    EXPECT_GE(histogram.quantile(q), 0.9 * at_least[rank - 1]) << "quantile " << q;
    EXPECT_LE(histogram.quantile(q), 1.1 * at_most[rank]) << "quantile " << q;
  }
}

TEST(Counters, DescribeTheExecutorAndEachLanesLimits) {
  const auto before = Clock::now();
  const Executor executor({.name = "described",
                           .partitions = 2,
                           .lanes = {{.name = "db",
                                      .max_concurrency = 5,
                                      .queue_capacity = 7,
                                      .spare_workers = 1,
                                      .workers = 3}},
                           .shared_workers = 2});
  const Stats stats = executor.stats();
  EXPECT_EQ(stats.name, "described");
  EXPECT_EQ(stats.partitions, 2U);
  EXPECT_EQ(stats.shared_workers, 2);
  EXPECT_GT(stats.uptime, 0ns);
  EXPECT_LE(stats.uptime, Clock::now() - before);
  const LaneStats& lane = stats.lanes.at(2);
  EXPECT_EQ(lane.name, "db");
  EXPECT_EQ((std::array{lane.max_concurrency, lane.queue_capacity, lane.workers}),
            (std::array{5, 7, 3}));
  EXPECT_EQ(counts_of(lane), Counts{});
  EXPECT_EQ(lane.max_wait + lane.oldest_waiting + lane.oldest_running, 0ns);
}

TEST(Counters, GiveEveryOutcomeByReason) {
  const Rig rig(1, 2);
  const std::stop_source source;
  rig.lane.run(throwing).wait();
  rig.occupy(1, {.timeout = 0s});
  rig.lane.run(nothing, {.max_wait = 1ms}).wait();
  post_many(rig.lane, 2, nothing, {.stop = source.get_token()});
  (void)rig.lane.post(nothing);
  (void)rig.lane.try_post(nothing);
  (void)rig.lane.post(nothing, {.weight = 9});
  source.request_stop();
  (void)rig.lane.post(nothing, {.stop = source.get_token()});
  ASSERT_TRUE(eventually([&] { return rig.stats().overrunning == 1; }));
  rig.release();

  const auto each_once = [](std::initializer_list<Reason> reasons) {
    ReasonCounts expected;
    for (const Reason reason : reasons) {
      ++expected[reason];
    }
    return expected.counts;
  };
  const LaneStats stats = rig.stats();
  EXPECT_EQ(counts_of(stats), (Counts{.accepted = 5, .refused = 4, .failed = 2, .dropped = 3}));
  EXPECT_EQ(stats.refused_by.counts, each_once({Reason::queue_full, Reason::no_slot,
                                                Reason::bad_weight, Reason::cancelled}));
  EXPECT_EQ(stats.failed_by.counts, each_once({Reason::threw, Reason::timed_out}));
  EXPECT_EQ(stats.dropped_by.counts,
            each_once({Reason::expired, Reason::cancelled, Reason::cancelled}));
}

TEST(Counters, LoseNoRefusalWhenManyThreadsAreRefused) {
  const Rig rig(1, 0);
  rig.occupy();
  race(8, [&](int) {
    for (int count = 0; count < 5000; ++count) {
      (void)rig.lane.post(nothing);
    }
  });
  EXPECT_EQ(rig.counts().refused, 40'000U);
}

TEST(Counters, HoldStillOnAStuckLaneWhileItsTimersAreSorted) {
  constexpr int waiting = scaled(40'000);
  const Rig rig(3, waiting);
  rig.occupy(3);
  post_many(rig.lane, waiting, nothing, {.max_wait = 1h});
  for (const auto end = Clock::now() + 200ms; Clock::now() < end;) {
    ASSERT_EQ(rig.lane.active(), 3U);
    ASSERT_EQ(rig.lane.pending(), std::size_t{waiting});
    ASSERT_TRUE(rig.lane.is_full());
  }
}

TEST(Counters, PeaksShowABurstBetweenTwoReadings) {
  for_each_staffing(3, 50, [](Rig& rig) {
    EXPECT_EQ(rig.stats().peak_pending, 0U);
    post_many(rig.lane, 3 + 17, rig.gate.task());
    rig.release();
    for (int reader = 0; reader < 2; ++reader) {  // One reader does not hide it from the next.
      const LaneStats stats = rig.stats();
      EXPECT_EQ(stats.peak_active, 3U);
      EXPECT_EQ(stats.peak_pending, 17U);
    }
  });
}

TEST(Counters, PeaksShowABurstThatWasDroppedAndPermits) {
  const Rig rig(2, 50);
  const std::stop_source source;
  {
    const std::array permits{rig.lane.try_acquire(), rig.lane.try_acquire()};
    post_many(rig.lane, 9, nothing, {.stop = source.get_token()});
    source.request_stop();
  }
  const LaneStats stats = rig.stats();
  EXPECT_EQ(stats.peak_active, 2U);
  EXPECT_EQ(stats.peak_pending, 9U);
}

TEST(Counters, AtALowRateEveryTasksWaitAndRunAreTimed) {
  const Rig rig(1, 1);
  std::vector<nanoseconds> least_wait, most_wait, least_run, most_run;
  for (int task = 1; task <= 40; ++task) {
    Clock::time_point began;
    Clock::time_point ended;
    rig.lane.pause();
    const auto submitting = Clock::now();
    const Future<void> future = rig.lane.run(Job([&] {
      began = Clock::now();
      std::this_thread::sleep_for(task * 50us);
      ended = Clock::now();
    }));
    const auto submitted = Clock::now();
    std::this_thread::sleep_for(task * 100us);  // The wait that is to be measured.
    const auto resuming = Clock::now();
    rig.lane.resume();
    rig.lane.drain();
    least_wait.push_back(resuming - submitted);
    most_wait.push_back(began - submitting);
    least_run.push_back(ended - began);
    most_run.push_back(Clock::now() - resuming);
  }
  const LaneStats stats = rig.stats();
  expect_between(stats.queue_wait, least_wait, most_wait);
  expect_between(stats.run_time, least_run, most_run);
  EXPECT_GE(stats.busy_time, 0.9 * std::reduce(least_run.begin(), least_run.end()));
  EXPECT_LE(stats.busy_time, 1.1 * std::reduce(most_run.begin(), most_run.end()));
  EXPECT_EQ(stats.borrowed_time, 0s);
}

TEST(Counters, AtAHighRateSamplingHasNoBiasEvenForAPeriodicLoad) {
  constexpr int tasks = 1 << 18;
  const Rig rig(1, 4096);
  const Job slow = [] { spin_for(8us); };
  for (int task = 0; task < tasks; task += 16) {
    post_many(rig.lane, 15, nothing, {.wait_for_room = patience});
    post_many(rig.lane, 1, slow, {.wait_for_room = patience});
  }
  rig.release();
  const LaneStats stats = rig.stats();
  EXPECT_NEAR(static_cast<double>(stats.run_time.count()) / tasks, 1, 0.15);
  EXPECT_NEAR(static_cast<double>(stats.queue_wait.count()) / tasks, 1, 0.15);
  EXPECT_LT(stats.run_time.quantile(0.85), 7us);
  EXPECT_GT(stats.run_time.quantile(0.98), 7us);
}

TEST(Counters, BorrowedTimeIsWhatSharedWorkersSpent) {
  const auto before = Clock::now();
  const Rig rig({.lanes = {{.name = "db", .workers = 0}, {.name = "idle", .workers = 0}},
                 .shared_workers = 1});
  post_many(rig.lane, 4, [] { std::this_thread::sleep_for(5ms); });
  rig.release();
  EXPECT_TRUE(eventually([&] { return rig.stats().borrowed_time >= 19ms; }));
  const Stats stats = rig.executor.stats();
  EXPECT_LE(stats.lanes[0].borrowed_time, Clock::now() - before);
  EXPECT_EQ(stats.lanes[1].borrowed_time, 0s);
}

TEST(Counters, TheOldestWaitingAndRunningTasksAgeWhileTheLaneIsStuck) {
  for_each_staffing(1, 5, [](Rig& rig) {
    const auto before_running = Clock::now();
    rig.occupy();
    ASSERT_TRUE(eventually([&] { return rig.stats().oldest_running >= a_moment; }));
    EXPECT_EQ(rig.stats().oldest_waiting, 0ns);
    const auto before_waiting = Clock::now();
    must(rig.lane.post(nothing));
    ASSERT_TRUE(eventually([&] { return rig.stats().oldest_waiting >= a_moment; }));
    must(rig.lane.post(nothing));

    const LaneStats stuck = rig.stats();
    EXPECT_GE(stuck.oldest_waiting, a_moment);
    EXPECT_LE(stuck.oldest_waiting, Clock::now() - before_waiting + 1ms);
    EXPECT_LE(stuck.oldest_running, Clock::now() - before_running + 1ms);
    rig.release();
    EXPECT_EQ(rig.stats().oldest_waiting + rig.stats().oldest_running, 0ns);
  });
}

// A record may be reused at any moment, so ThreadSanitizer must find that the reader touched none.
// The flag is relaxed, and the reader is joined last, so that nothing orders it before the reuse.
TEST(Counters, AreReadWithoutTouchingTasksThatComeAndGo) {
  const Rig rig(1, 1);
  rig.lane.pause();
  Future<void> waiting = rig.lane.run(nothing);
  std::atomic<bool> has_read = false;
  const std::jthread reader([&] {
    EXPECT_GT(rig.stats().oldest_waiting, 0ns);
    has_read.store(true, std::memory_order_relaxed);
  });
  ASSERT_TRUE(eventually([&] { return has_read.load(std::memory_order_relaxed); }));
  rig.lane.resume();
  waiting.get();  // Its record is now the next of that size that this thread gets.
  for (std::size_t lines = 1; lines <= detail::max_record_lines; ++lines) {
    void* record = detail::allocate_record(lines);
    std::memset(record, 0, lines * detail::cache_line);
    detail::free_record(record, lines);
  }
}

TEST(Counters, CountParksAndWakeUps) {
  const NewThreads threads;
  const Rig rig(1, 1);
  for (std::uint64_t round = 1; round <= 3; ++round) {
    ASSERT_TRUE(eventually([&] { return rig.stats().parks == round; }));
    ASSERT_TRUE(threads.fall_asleep());
    rig.lane.run(nothing).get();
    EXPECT_EQ(rig.stats().wakeups, round);
  }
}

}  // namespace
}  // namespace bulkhead::test
