// The promises in the middle of a fast stream of tiny tasks, where a worker runs on its own, wakes
// nobody and counts its steps with plain stores.

#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

constexpr int stream_length = 20'000;
constexpr int stream_places = stream_length + 100;

// Queues a stream behind a gate, so that a worker meets it all at once, with `last` at its end.
// The first of the two streams brings the lane's rate up.
void stream_up_to(const Rig& rig, const Job& last) {
  post_many(rig.lane, stream_length, nothing);
  rig.lane.drain();
  const Gate start;
  must(rig.lane.post(start.task(), {.weight = rig.lane.max_concurrency()}));
  post_many(rig.lane, stream_length, nothing);
  must(rig.lane.post(last));
}

TEST(Stream, ThatEndsInATaskThatBlocksLeavesExactCountsAndBounds) {
  for_each_staffing(1, stream_places, [](Rig& rig) {
    stream_up_to(rig, rig.gate.task());
    post_many(rig.lane, 7, nothing);
    ASSERT_TRUE(rig.gate.reached_by(1));
    constexpr std::uint64_t done = 2 * stream_length + 1;
    EXPECT_EQ(rig.counts(),
              (Counts{.accepted = done + 8, .completed = done, .active = 1, .pending = 7}));
    EXPECT_EQ(fill(rig.lane, rig.gate), stream_places - 7);
    EXPECT_EQ(rig.executor.reset(), std::size_t{stream_places});
    rig.finish();
  });
}

// After these, a lane's workers stop waking each other.
void run_bursts(const Lane& lane) {
  for (int burst = 0; burst < 20; ++burst) {
    post_many(lane, 500, nothing);
    lane.drain();
  }
}

TEST(Stream, StrandsNothingBehindTasksThatBlock) {
  for_each_staffing(3, stream_places, [](Rig& rig) {
    for (int round = 0; round < 10; ++round) {
      const Gate gate;
      run_bursts(rig.lane);
      post_many(rig.lane, 3, gate.task());
      ASSERT_TRUE(gate.reached_by(3));
    }
    rig.finish();
  });
}

TEST(Stream, StrandsNothingBehindATaskThatBlocksWhilePermitsComeAndGo) {
  const Rig rig(4, stream_places);
  for (int round = 0; round < 10; ++round) {
    const Gate gate;
    run_bursts(rig.lane);
    must(rig.lane.post(gate.task()));
    const Future<void> behind = rig.lane.run(nothing);
    for (const auto end = Clock::now() + patience; !behind.ready() && Clock::now() < end;) {
      for (int permit = 0; permit < 1000; ++permit) {
        (void)rig.lane.try_acquire();
      }
    }
    ASSERT_TRUE(behind.ready());
  }
}

TEST(Stream, GoesOnInOrderPastTasksThatThrowOrControlTheirLane) {
  const Rig rig(1, stream_places);
  std::vector<int> order;
  for (int index = 0; index < 5 * stream_length; ++index) {
    const auto task = [&rig, &order, index] {
      order.push_back(index);
      if (index % 9000 == 1000) {
        throw TaskError();
      }
      if (index % 21'000 == 20'000) {
        rig.lane.set_limits({.queue_capacity = stream_places});
      }
    };
    must(rig.lane.post(task, {.wait_for_room = patience}));
  }
  rig.release();
  std::vector<int> expected(order.size());
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
  EXPECT_EQ(
      rig.counts(),
      (Counts{.accepted = 5 * stream_length, .completed = 5 * stream_length - 11, .failed = 11}));
  rig.finish();
}

TEST(Stream, KeepsOneOutcomeForEachTaskUnderResetsAndPermits) {
  for_each_staffing(2, 5000, [](Rig& rig) {
    constexpr int tasks = scaled(400'000);
    std::atomic<std::size_t> ran = 0;
    std::atomic<bool> done = false;
    std::size_t dropped = 0;
    race(2, [&](int role) {
      if (role == 0) {
        for (int task = 0; task < tasks; ++task) {
          must(rig.lane.post([&ran] { ++ran; }, {.wait_for_room = patience}));
        }
        done = true;
      }
      for (std::size_t next = 0; role == 1 && !done; std::this_thread::yield()) {
        if (ran > next) {
          next += 25'000;
          (void)rig.lane.try_acquire();
          dropped += rig.executor.reset();
        }
      }
    });
    rig.finish();
    EXPECT_EQ(ran + dropped, std::size_t{tasks});
    EXPECT_EQ(rig.failures.size(), dropped);
  });
}

TEST(Stream, LeavesTheTimerThreadAsleepOnceItIsOverThoughTasksStillCome) {
  const NewThreads threads;
  const Rig rig(4, stream_places);
  run_bursts(rig.lane);
  const std::set<pid_t> alive = threads.alive();
  const auto timer_thread = std::ranges::find_if(
      alive, [](pid_t thread) { return thread_status(thread, "Name").ends_with("/timer"); });
  ASSERT_NE(timer_thread, alive.end());
  EXPECT_TRUE(eventually([&] {
    const std::string before = sleep_count(*timer_thread);
    for (int task = 0; task < 20; ++task) {
      rig.lane.run([] { spin_for(100us); }).get();
    }
    return is_asleep(*timer_thread) && sleep_count(*timer_thread) == before;
  }));
}

TEST(Stream, InOneLaneDoesNotThinTheTimingOfAnotherOnTheSameSharedWorker) {
  const Rig rig({.partitions = 2,
                 .each = {.queue_capacity = stream_places, .workers = 0},
                 .shared_workers = 1});
  constexpr std::uint64_t rounds = 20;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    post_many(rig.lane, stream_length, nothing);
    rig.executor.lane(1).run(nothing).get();
    rig.lane.drain();
  }
  EXPECT_EQ(rig.executor.stats().lanes[1].run_time.count(), rounds);
}

}  // namespace
}  // namespace bulkhead::test
