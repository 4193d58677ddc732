// Fair lanes on real threads.

#include <unistd.h>

#include <array>
#include <atomic>
#include <random>
#include <stop_token>
#include <thread>

#include "fair_lane.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

constexpr int racers = 4;

void race(const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(racers);
  for (int racer = 0; racer < racers; ++racer) {
    threads.emplace_back(body, racer);
  }
}

Options with_own_workers(Options options, int own) {
  options.lanes[0].workers = own;
  options.shared_workers = options.lanes[0].max_concurrency - own;
  return options;
}

TEST(FairThreads, RacingKeysFillTheLaneToItsExactBounds) {
  const Rig rig(one_fair_lane(4, 60));
  for (int round = 0; round < scaled(100); ++round) {
    const Gate gate;
    std::atomic<int> next_key = 0;
    std::atomic<int> accepted = 0;
    race([&](int /*racer*/) {
      while (rig.lane.post(++next_key, gate.task())) {
        ++accepted;
      }
    });
    ASSERT_EQ(accepted, 64);
    ASSERT_TRUE(gate.reached_by(4));
    ASSERT_EQ(rig.lane.pending(), 60U);
    gate.open();
    rig.lane.drain();
  }
}

TEST(FairThreads, RacingSubmittersOfOneKeyGetHalfOfTheLane) {
  const Rig rig(one_fair_lane(4, 60));
  race([&](int /*racer*/) {
    while (rig.lane.post("flood", rig.gate.task())) {
    }
  });
  while (rig.lane.post("flood", rig.gate.task())) {
  }
  ASSERT_TRUE(rig.gate.reached_by(2));
  EXPECT_EQ(outcome(rig.lane.run("other", nothing)), Reason::none);
  const KeyStats flood = rig.lane.keys().front();
  EXPECT_EQ(flood.active, 2U);
  EXPECT_EQ(flood.pending, 30U);
}

// The counters are plain, so ThreadSanitizer checks that each task sees the one before.
TEST(FairThreads, StrandsKeepTheirOrderAmongWeightsAndCancellationsOnAnyWorkers) {
  for (const int own : {0, 1, 4}) {
    const Rig rig(with_own_workers(one_fair_lane(4, 32), own));
    std::array<std::array<int, 3>, racers> last{};
    race([&](int racer) {
      std::mt19937 random(racer);
      for (int task = 1; task < scaled(2000); ++task) {
        const std::size_t key = random() % 3;
        std::stop_source stop;
        const auto check = [&previous = last[racer][key], task] {
          EXPECT_LT(std::exchange(previous, task), task);
        };
        must(rig.lane.post(key, check,
                           {.weight = random() % 16 == 0 ? 3 : 1,
                            .stop = stop.get_token(),
                            .wait_for_room = patience,
                            .priority = task % 3,
                            .strand = racer}));
        if (random() % 4 == 0) {
          stop.request_stop();
        }
      }
    });
    rig.release();
    const Counts counts = rig.counts();
    EXPECT_EQ(counts.accepted, counts.completed + counts.dropped);
    expect_as_new(rig.lane);
  }
}

TEST(FairThreads, ACallerThatWaitsForItsKeysRoomHoldsUpNoOtherKey) {
  const Rig rig(one_fair_lane(2, 4));
  while (rig.lane.post("flood", rig.gate.task())) {
  }
  {
    const BlockedCall flooder(
        [&] { must(rig.lane.post("flood", nothing, {.wait_for_room = patience})); });
    EXPECT_EQ(outcome(rig.lane.run("other", nothing, {.wait_for_room = patience})), Reason::none);
    rig.gate.open();
  }
  rig.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 5, .refused = 1, .completed = 5}));
}

TEST(FairThreads, PermitsKeepAKeysLimit) {
  const Rig rig(one_fair_lane(8, 32, {.max_concurrency = 1}));
  std::array<int, 2> counts{};
  race([&](int racer) {
    for (int round = 0; round < 500; ++round) {
      std::optional<Permit> permit = rig.lane.try_acquire(racer % 2);
      if (!permit) {
        permit = rig.lane.acquire(racer % 2).get();
      }
      ++counts[racer % 2];
    }
  });
  EXPECT_EQ(counts, (std::array{1000, 1000}));
  rig.release();
  expect_as_new(rig.lane);
}

TEST(FairThreads, AWaitForTheTasksOwnStrandOrKeyThrows) {
  const auto nested = [](const Options& options, const char* key, const TaskOptions& inner) {
    const Rig rig(options);
    return outcome(
        rig.lane.run("key", [&] { rig.lane.run(key, nothing, inner).get(); }, {.strand = 1}));
  };
  const Options ordered = one_fair_lane(4, 20, {.max_concurrency = 1});
  EXPECT_EQ(nested(one_fair_lane(4, 20), "key", {.strand = 1}), Reason::would_deadlock);
  EXPECT_EQ(nested(one_fair_lane(4, 20), "key", {.strand = 2}), Reason::none);
  EXPECT_EQ(nested(one_fair_lane(2, 20), "key", {}), Reason::would_deadlock);
  EXPECT_EQ(nested(ordered, "key", {}), Reason::would_deadlock);
  EXPECT_EQ(nested(ordered, "other", {.strand = 1}), Reason::none);
}

TEST(FairThreads, AfterFairnessIsSwitchedOffOnlyAWaitForTheTasksOwnStrandThrows) {
  for (const std::uint64_t strand : {1, 2}) {
    Options options = one_fair_lane(2, 20);
    Rig rig(options);
    options.lanes[0].fair = false;
    const auto nested = [&] {
      Future<void> inner = rig.lane.run("key", nothing, {.strand = strand});
      rig.executor.reconfigure(options);
      inner.get();
    };
    EXPECT_EQ(outcome(rig.lane.run("key", nested, {.strand = 1})),
              strand == 1 ? Reason::would_deadlock : Reason::none);
  }
}

TEST(FairThreads, RunningNamesEveryStuckTaskOldestFirst) {
  for (const int own : {0, 2}) {
    const Rig rig(with_own_workers(one_fair_lane(2, 20), own));
    std::array<std::atomic<int>, 2> threads{};
    for (const int key : {0, 1}) {
      const auto hang = [&, key] {
        threads[key] = gettid();
        rig.gate.task()();
      };
      must(rig.lane.post(key, hang, {.label = "export"}));
      ASSERT_TRUE(rig.gate.reached_by(key + 1));
    }
    const std::vector<RunningTask> running = rig.executor.running();
    ASSERT_EQ(running.size(), 2U);
    for (const int key : {0, 1}) {
      const RunningTask& task = running[key];
      EXPECT_EQ(task.lane + '/' + task.key + '/' + task.label,
                "db/" + std::to_string(key) + "/export");
      EXPECT_EQ(task.thread_id, threads[key]);
      EXPECT_FALSE(task.in_callback);
    }
    rig.release();
  }
}

}  // namespace
}  // namespace bulkhead::test
