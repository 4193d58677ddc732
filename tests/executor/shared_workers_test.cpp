#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <vector>

#include "heap.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using Seconds = std::chrono::duration<double>;

TEST(SharedWorkers, AreBorrowedUpToMaxConcurrencyAndNoFurther) {
  const Rig rig(
      {.lanes = {{.name = "db", .max_concurrency = 3, .workers = 1}}, .shared_workers = 5});
  rig.occupy(3);
  EXPECT_FALSE(rig.lane.run(nothing).wait_for(a_moment));
  rig.finish();
}

TEST(SharedWorkers, ALanesOwnWorkersAreItsFloorAndAreNeverLent) {
  const Rig rig({.lanes = {{.name = "greedy", .max_concurrency = 8, .workers = 0},
                           {.name = "owner", .max_concurrency = 3, .workers = 2}},
                 .shared_workers = 1});
  rig.occupy();
  EXPECT_FALSE(rig.lane.run(nothing).wait_for(a_moment));
  const Gate floor;
  post_many(rig.executor.lane("owner"), 3, floor.task());
  EXPECT_TRUE(floor.reached_by(2));
  rig.gate.open();
  EXPECT_TRUE(floor.reached_by(3));
}

TEST(SharedWorkers, StartALanesTasksInOrder) {
  const Rig rig(
      {.partitions = 3, .each = {.max_concurrency = 4, .workers = 0}, .shared_workers = 1});
  std::array<std::vector<int>, 3> ran;
  for (int place = 0; place < 300; ++place) {
    const auto lane = static_cast<std::size_t>(place % 3);
    must(rig.executor.lane(lane).post(Job([&ran, lane, place] { ran.at(lane).push_back(place); })));
  }
  rig.release();
  for (const std::vector<int>& places : ran) {
    EXPECT_EQ(places.size(), 100U);
    EXPECT_TRUE(std::ranges::is_sorted(places));
  }
}

TEST(SharedWorkers, AreAllWokenForTasksInDifferentLanes) {
  const Rig rig({.partitions = 4, .each = {.workers = 0}, .shared_workers = 4});
  for (int round = 0; round < 200; ++round) {
    const Gate gate;
    post_many(rig.executor, 4, gate.task());
    ASSERT_TRUE(gate.reached_by(4));
    gate.open();
    rig.executor.drain();
  }
}

TEST(SharedWorkers, ServeTenThousandLanesOfAtMostSixteenKilobytesEach) {
  constexpr int lanes = 10'000;
  const NewThreads threads;
  const std::int64_t before = bytes_in_use();
  const Executor executor({.partitions = lanes, .each = {.workers = 0}, .shared_workers = 8});
  std::vector<int> ran(lanes);
  for (std::size_t task = 0; task < 3 * ran.size(); ++task) {
    must(executor.lane(task % lanes).post(Job([&count = ran[task % lanes]] { ++count; })));
  }
  executor.drain();
  EXPECT_EQ(std::ranges::count(ran, 3), lanes);
  EXPECT_LE((bytes_in_use() - before) / lanes, 16 * 1024);
  EXPECT_LE(threads.alive().size(), 8U + 2);
  EXPECT_EQ(executor.stats().lanes.back().completed, 3U);
}

/// Two lanes with an endless backlog of blocking tasks, and the time that each was given. A
/// scheduler can only be fair to within a task, and on a busy machine any task may be a long one.
class Contest {
 public:
  Contest(int workers, int first_share, int second_share)
      : workers_(workers),
        executor_(
            {.lanes =
                 {{.name = "first", .max_concurrency = workers, .workers = 0, .share = first_share},
                  {.name = "second",
                   .max_concurrency = workers,
                   .workers = 0,
                   .share = second_share}},
             .shared_workers = workers}) {}
  ~Contest() { over_ = true; }

  void enter(std::size_t lane, std::chrono::microseconds task_length) {
    executor_.lane(lane).pause();
    for (int backlog = 0; backlog < 4 * workers_; ++backlog) {
      post(lane, task_length);
    }
    executor_.lane(lane).resume();
  }

  /// Measures from now, for long enough that no single task decides the result.
  void expect_first_lane_to_get(double part) {
    std::unique_lock lock(mutex_);
    given_ = {};
    lock.unlock();
    ASSERT_TRUE(eventually([&] {
      const std::lock_guard reading(mutex_);
      return given_[0] + given_[1] >= std::clamp<Seconds>(60 * longest_, 250ms, 5s) * workers_;
    }));
    lock.lock();
    const Seconds total = given_[0] + given_[1];
    const double tolerance = 0.1 * std::min(part, 1 - part) + workers_ * longest_ / total;
    EXPECT_NEAR(given_[0] / total, part, tolerance);
  }

 private:
  void post(std::size_t lane, std::chrono::microseconds length) {
    (void)executor_.lane(lane).post(Job([this, lane, length] {
      const auto start = Clock::now();
      if (over_) {
        return;
      }
      post(lane, length);
      std::this_thread::sleep_for(length);
      const std::lock_guard lock(mutex_);
      const Seconds taken = Clock::now() - start;
      given_.at(lane) += taken;
      longest_ = std::max(longest_, taken);
    }));
  }

  int workers_;
  std::atomic<bool> over_ = false;
  std::mutex mutex_;
  std::array<Seconds, 2> given_{};
  Seconds longest_{};
  Executor executor_;
};

TEST(FairShare, DividesOneWorkersTimeAndNotItsTasks) {
  Contest contest(1, 1, 1);
  contest.enter(0, 100us);
  contest.enter(1, 3ms);
  contest.expect_first_lane_to_get(0.5);
}

TEST(FairShare, FollowsTheShares) {
  for (const int workers : {1, 3}) {
    Contest contest(workers, 3, 1);
    contest.enter(0, 200us);
    contest.enter(1, 1ms);
    contest.expect_first_lane_to_get(0.75);
  }
}

TEST(FairShare, IdlenessEarnsNoCredit) {
  Contest contest(1, 1, 1);
  contest.enter(0, 500us);
  contest.expect_first_lane_to_get(1);
  contest.enter(1, 500us);
  contest.expect_first_lane_to_get(0.5);
}

/// The only worker is held at the gate, with more such tasks to come.
void expect_quiet_lane_to_go_next(const Rig& rig) {
  const std::function<int()> tasks_started = [&] { return rig.gate.arrivals(); };
  const int before = tasks_started();
  Future<int> quiet = rig.executor.lane("quiet").run(tasks_started);
  EXPECT_FALSE(quiet.wait_for(1ms));
  rig.gate.open();
  EXPECT_EQ(quiet.get(), before);
}

TEST(FairShare, AQuietLaneGetsTheNextFreeWorkerAheadOfAnyBacklog) {
  const Rig rig({.partitions = 5,
                 .each = {.workers = 0, .share = 10},
                 .lanes = {{.name = "quiet", .workers = 0}},
                 .shared_workers = 1});
  // The lanes have a backlog once each has had a turn and still has work.
  std::atomic<int> lanes_served = 0;
  for (std::size_t lane = 0; lane < 5; ++lane) {
    must(rig.executor.lane(lane).post(Job([&, wait = rig.gate.task()] {
      ++lanes_served;
      wait();
    })));
    post_many(rig.executor.lane(lane), 100, rig.gate.task());
  }
  for (int started = 1; rig.gate.reached_by(started) && lanes_served < 5; ++started) {
    rig.gate.let_one_through();
  }

  expect_quiet_lane_to_go_next(rig);
}

TEST(FairShare, AQuietLaneDoesNotWaitOutATurnThatBeganWithShortTasks) {
  for (std::size_t short_tasks = 1; short_tasks <= 16; ++short_tasks) {
    const Rig rig({.lanes = {{.name = "noisy", .workers = 0}, {.name = "quiet", .workers = 0}},
                   .shared_workers = 1});
    std::vector<Job> tasks(short_tasks, nothing);
    tasks.resize(50, rig.gate.task());
    ASSERT_EQ(rig.lane.post_bulk(tasks), tasks.size());
    ASSERT_TRUE(rig.gate.reached_by(1));
    expect_quiet_lane_to_go_next(rig);
  }
}

TEST(FairShare, TimeThatNobodyElseWantedIsNotHeldAgainstALane) {
  const NewThreads threads;
  const Rig rig({.lanes = {{.name = "noisy", .workers = 0}, {.name = "quiet", .workers = 0}},
                 .shared_workers = 1});
  rig.executor.lane("quiet").run(Job([] { std::this_thread::sleep_for(10 * a_moment); })).get();
  ASSERT_TRUE(threads.fall_asleep());
  post_many(rig.lane, 50, rig.gate.task());
  ASSERT_TRUE(rig.gate.reached_by(1));
  expect_quiet_lane_to_go_next(rig);
}

}  // namespace
}  // namespace bulkhead::test
