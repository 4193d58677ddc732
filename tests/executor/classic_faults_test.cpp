#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "captures.hpp"
#include "heap.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

// Each test is named after a fault that thread pools are known to ship, and shows it absent.

/// Sweeps 0 to 100 µs, so that some round meets a worker at each point on its way to sleep.
void stagger(int round) { spin_for(std::chrono::nanoseconds(round * 397 % 100'000)); }

TEST(ClassicFault, RefusingBelowTheLimit) {
  for_each_staffing(3, 9, [](Rig& rig) {
    race(4, [&](int) {
      for (int round = 0; round < 200; ++round) {
        std::array mine{rig.lane.run(nothing), rig.lane.run(nothing), rig.lane.run(nothing)};
        for (const Future<void>& future : mine) {
          future.wait();
        }
      }
    });
    EXPECT_EQ(rig.counts().refused, 0U);
  });
}

TEST(ClassicFault, PassingTheLimitWhenSubmittersRace) {
  for_each_staffing(2, 500, [](Rig& rig) {
    for (int round = 0; round < 8; ++round) {
      const Gate gate;
      std::atomic<int> accepted = 0;
      race(4, [&](int) { accepted += fill(rig.lane, gate); });
      ASSERT_EQ(accepted, 502);
      gate.open();
      rig.lane.drain();
    }
  });
}

TEST(ClassicFault, ALostWakeUpJustAsAWorkerParks) {
  for_each_staffing(1, 1, [](Rig& rig) {
    for (int round = 0; round < 1500; ++round) {
      ASSERT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
      stagger(round);
    }
  });
}

TEST(ClassicFault, ATaskStrandedBesideAnIdleWorker) {
  for_each_staffing(4, 0, [](Rig& rig) {
    for (int round = 0; round < 100; ++round) {
      const Gate gate;
      for (int task = 0; task < 4; ++task) {
        must(rig.lane.post(gate.task()));
        stagger(round * task);
      }
      ASSERT_TRUE(gate.reached_by(4));
      gate.open();
      rig.lane.drain();
    }
  });
}

TEST(ClassicFault, LightTasksStrandedWhenAHeavyOneFreesSeveralSlots) {
  for_each_staffing(4, 4, [](Rig& rig) {
    rig.occupy(1, {.weight = 4});
    post_many(rig.lane, 4, rig.gate.task());
    rig.gate.let_one_through();
    EXPECT_TRUE(rig.gate.reached_by(5));
  });
}

TEST(ClassicFault, AHeavyTaskNeverGrantedWhenSlotsComeFreeOneAtATime) {
  for_each_staffing(4, 5, [](Rig& rig) {
    rig.occupy(4);
    Future<void> heavy = rig.lane.run(nothing, {.weight = 4});
    post_many(rig.lane, 4, rig.gate.task());
    for (std::size_t left = 3; left > 0; --left) {
      rig.gate.let_one_through();
      ASSERT_TRUE(eventually([&] { return rig.lane.active() == left; }));
      EXPECT_FALSE(heavy.ready());
    }
    rig.gate.let_one_through();
    EXPECT_EQ(outcome(heavy), Reason::none);
  });
}

TEST(ClassicFault, AHangInTheDestructor) {
  for (int round = 0; round < 150; ++round) {
    std::atomic<int> ran = 0;
    {
      const Executor executor({.partitions = 1,
                               .each = {.max_concurrency = 2, .workers = 1},
                               .shared_workers = round % 2});
      post_many(executor, round % 5, counting(ran));
      stagger(round);
    }
    ASSERT_EQ(ran, round % 5);
  }
}

TEST(ClassicFault, OnlyOneOfSeveralThreadsInDrainWakes) {
  const Rig rig(1, 1);
  rig.occupy();
  std::array waiters{
      BlockedCall([&] { rig.executor.drain(); }), BlockedCall([&] { rig.executor.drain(); }),
      BlockedCall([&] { rig.lane.drain(); }), BlockedCall([&] { rig.lane.drain(); })};
  rig.gate.open();
  for (const BlockedCall& waiter : waiters) {
    EXPECT_TRUE(eventually([&] { return waiter.returned(); }));
  }
}

TEST(ClassicFault, DrainReturningEarlyWhenTwoThreadsUseIt) {
  const Rig rig({.partitions = 2});
  race(2, [&](int) {
    int unguarded = 0;
    for (int round = 1; round <= 1000; ++round) {
      must(rig.executor.post(Job([&] { ++unguarded; })));
      rig.executor.drain();
      ASSERT_EQ(unguarded, round);
    }
  });
}

TEST(ClassicFault, ASubmissionThatRacesShutdownIsLost) {
  for (int round = 0; round < 100; ++round) {
    Rig rig(2, 8);
    std::atomic<int> accepted = 0;
    std::atomic<int> ran = 0;
    race(3, [&](int thread) {
      if (thread == 0) {
        stagger(round);
        round % 2 == 0 ? rig.executor.shutdown() : rig.executor.dispose();
        return;
      }
      for (Reason answer = Reason::none; answer != Reason::closed; std::this_thread::yield()) {
        answer = rig.lane.post(counting(ran)).reason();
        accepted += answer == Reason::none ? 1 : 0;
      }
    });
    const int dropped = static_cast<int>(rig.failures.size());
    ASSERT_EQ(accepted, ran + dropped);
    ASSERT_TRUE(dropped == 0 || round % 2 == 1) << "shutdown dropped an accepted task";
  }
}

TEST(ClassicFault, ASubmissionFrozenAcrossShutdownIsAcceptedAndNeverRun) {
  std::optional<Executor> executor(std::in_place);
  const Lane lane = executor->lane(0);
  std::jthread submitter;
  const Gate freezer;
  submitter =
      std::jthread([&] { EXPECT_EQ(outcome(lane.run(FreezingTask(freezer))), Reason::closed); });
  ASSERT_TRUE(freezer.reached_by(1));
  executor.reset();
}

TEST(ClassicFault, CapturesThatOutliveTheirTask) {
  const Rig rig(1, 5);
  const auto capture = std::make_shared<int>();
  for (const TaskOptions& options : {TaskOptions{}, TaskOptions{.timeout = 1h}}) {
    const Future<void> kept = rig.lane.run(holding(capture), options);
    kept.wait();
    EXPECT_EQ(capture.use_count(), 1);
    const Future<void> failed = rig.lane.run(Job([capture] { throw TaskError(); }), options);
    failed.wait();
    EXPECT_EQ(capture.use_count(), 1);
    must(rig.lane.post(holding(capture), options));
    rig.lane.drain();
    EXPECT_EQ(capture.use_count(), 1);
  }
}

TEST(ClassicFault, AGaugeThatWrapsBelowZero) {
  Rig rig(2, 4);
  const std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      (void)rig.lane.post(nothing);
    }
  });
  for (int reading = 0; reading < scaled(40'000); ++reading) {
    if (reading % 100 == 0) {
      rig.executor.reset();
    }
    const Counts counts = rig.counts();
    ASSERT_LE(std::max(rig.lane.active(), counts.active), 2U);
    ASSERT_LE(std::max(rig.lane.pending(), counts.pending), 4U);
    ASSERT_LT(counts.accepted | counts.completed | counts.dropped, 1ULL << 40U) << counts;
  }
}

TEST(ClassicFault, MemoryThatGrowsWithEachShortLivedSubmitter) {
  const Rig rig(1, 10);
  constexpr int submitters = 2000;
  const std::int64_t heap_before = heap_bytes();
  const std::int64_t pool_before = pool_bytes();
  for (int count = 0; count < (under_tsan || under_asan ? submitters / 4 : submitters); ++count) {
    std::thread([&] { rig.lane.run(nothing, {.max_wait = 1h}).get(); }).join();
  }
  EXPECT_LT(heap_bytes() - heap_before, 300'000);
  EXPECT_LE(pool_bytes() - pool_before, pool_chunk);
}

}  // namespace
}  // namespace bulkhead::test
