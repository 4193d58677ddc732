// `max_bytes`.

#include <atomic>

#include "simulation.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

constexpr std::size_t megabyte = 1 << 20;

std::uint64_t bytes_in_use(const Executor& executor) {
  return executor.stats().lanes[0].bytes_in_use;
}

TEST(MaxBytes, IsExactAndComesBackHoweverATaskEnds) {
  ManualExecutor executor(one_lane({.max_bytes = 100}));
  const Lane lane = executor.lane(0);
  const std::stop_source stop;
  must(lane.post(Job(throwing), {.bytes = 10}));
  must(lane.post(Job(nothing), {.stop = stop.get_token(), .bytes = 20}));
  must(lane.post(Job(nothing), {.max_wait = 1ms, .bytes = 30}));
  EXPECT_EQ(lane.post(Job(nothing), {.bytes = 41}).reason(), Reason::over_budget);
  must(lane.post(Job(nothing), {.bytes = 40}));
  EXPECT_TRUE(lane.post(Job(nothing)));
  EXPECT_EQ(bytes_in_use(executor), 100U);
  std::stop_source(stop).request_stop();
  EXPECT_EQ(bytes_in_use(executor), 80U);
  executor.advance(1ms);
  EXPECT_EQ(bytes_in_use(executor), 50U);
  executor.run_ready();
  EXPECT_EQ(bytes_in_use(executor), 0U);
}

TEST(MaxBytes, CountsPermitsUntilTheyAreReleasedOrTakenBack) {
  ManualExecutor executor(one_lane({.max_concurrency = 8, .max_bytes = 100}));
  const Lane lane = executor.lane(0);
  auto released = lane.try_acquire({.bytes = 60});
  const Permit timed = lane.acquire({.timeout = 1s, .bytes = 40}).get();
  EXPECT_FALSE(lane.try_acquire({.bytes = 1}));
  EXPECT_EQ(lane.acquire({.bytes = 1}).admission().reason(), Reason::over_budget);
  released.reset();
  EXPECT_EQ(bytes_in_use(executor), 40U);
  executor.advance(1s);
  EXPECT_EQ(bytes_in_use(executor), 0U);
}

TEST(MaxBytes, LeavesEachKeyOfAFairLaneHalfOfWhatIsFree) {
  ManualExecutor executor(one_lane({.fair = true, .max_bytes = 64 * megabyte}));
  for (const auto& [key, share] : {std::pair("a", 32), {"b", 16}, {"c", 8}}) {
    int accepted = 0;
    while (executor.lane(0).post(key, Job(nothing), {.bytes = megabyte})) {
      ++accepted;
    }
    EXPECT_EQ(accepted, share);
  }
}

TEST(MaxBytes, IsWaitedForUnlessTheTaskCouldNeverFit) {
  ManualExecutor executor(one_lane({.max_bytes = 100}));
  const Lane lane = executor.lane(0);
  const auto start = executor.now();
  must(lane.post(Job([&] { executor.advance(1s); }), {.bytes = 100}));
  EXPECT_EQ(lane.post(Job(nothing), {.wait_for_room = 1h, .bytes = 101}).reason(),
            Reason::over_budget);
  EXPECT_EQ(executor.now(), start);
  EXPECT_TRUE(lane.post(Job(nothing), {.wait_for_room = 1h, .bytes = 100}));
  EXPECT_EQ(executor.now(), start + 1s);
}

TEST(MaxBytes, IsNeverExceededByRacingThreads) {
  constexpr std::size_t budget = 20 * megabyte;
  for (const bool is_fair : {false, true}) {
    const Rig rig(one_lane({.max_concurrency = 4, .fair = is_fair, .max_bytes = budget}));
    std::atomic<std::size_t> held = 0;
    std::atomic<int> excesses = 0;
    race(4, [&](int thread) {
      std::minstd_rand random(thread + 1);
      for (int round = 0; round < 300; ++round) {
        const std::size_t bytes = 1 + random() % (8 * megabyte);
        const Job upload = [&, bytes] {
          excesses += (held += bytes) > budget ? 1 : 0;
          std::this_thread::yield();
          held -= bytes;
        };
        if (thread < 2) {
          EXPECT_TRUE(rig.lane.post(thread, upload, {.wait_for_room = patience, .bytes = bytes}));
        } else if (const auto permit = rig.lane.try_acquire(thread, {.bytes = bytes})) {
          upload();
        }
      }
    });
    rig.release();
    EXPECT_EQ(excesses, 0);
    EXPECT_EQ(rig.stats().bytes_in_use, 0U);
  }
}

}  // namespace
}  // namespace bulkhead::test
