#include <atomic>
#include <stop_token>
#include <string>
#include <thread>

#include "fixture.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::test {
namespace {

TEST(Delay, JoinsTheQueueOnTimeAndHoldsUpNobody) {
  ManualRig rig(1, 4);
  std::string order;
  const auto note = [&](char letter) { return Job([&order, letter] { order += letter; }); };
  must(rig.lane.post(note('d'), {.delay = 2s}));
  must(rig.lane.post(note('c'), {.delay = 1s}));
  must(rig.lane.post(note('a'), {.delay = -1s}));
  must(rig.lane.post(note('b')));
  rig.executor.advance(1s - 1ns);
  EXPECT_EQ(rig.executor.run_ready(), 2U);
  rig.executor.advance(1ns);
  EXPECT_EQ(rig.executor.run_ready(), 1U);
  rig.lane.drain();
  EXPECT_EQ(order, "abcd");
  EXPECT_EQ(rig.elapsed(), 2s);
}

TEST(Delay, TasksThatAreDueTogetherKeepTheirOrder) {
  for (const Duration delay : {Duration(5ns), Duration(1us), Duration(1ms), Duration(1h)}) {
    ManualRig rig(1, 4);
    std::string order;
    for (const char letter : std::string("abcd")) {
      must(rig.lane.post(Job([&order, letter] { order += letter; }), {.delay = delay}));
    }
    rig.lane.drain();
    EXPECT_EQ(order, "abcd") << delay.count();
  }
}

TEST(Delay, HoldsAPlaceButNoSlot) {
  ManualRig rig(1, 2);
  post_many(rig.lane, 2, nothing, {.delay = 1s});
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .pending = 2}));
  EXPECT_EQ(rig.lane.post(nothing, {.delay = 1s}).reason(), Reason::queue_full);
  EXPECT_TRUE(rig.lane.post(nothing));
  EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::queue_full);
  EXPECT_EQ(rig.lane.try_post(nothing, {.delay = 1s}).reason(), Reason::bad_option);
  rig.lane.drain();
  post_many(rig.lane, 3, nothing);
  EXPECT_TRUE(rig.lane.is_full());
}

TEST(Delay, CountsAgainstItsKeyInAFairLane) {
  ManualRig rig({.name = "db", .queue_capacity = 8, .fair = true});
  for (int round = 0; round < 2; ++round) {
    for (int count = 0; count < 4; ++count) {
      must(rig.lane.post("greedy", nothing, {.delay = 1s}));
    }
    EXPECT_EQ(rig.lane.post("greedy", nothing, {.delay = 1s}).reason(), Reason::key_full);
    EXPECT_TRUE(rig.lane.post("modest", nothing, {.delay = 1s}));
    rig.lane.drain();
    EXPECT_TRUE(rig.lane.keys().empty());
  }
}

TEST(Delay, IsCancelledByItsToken) {
  for (const bool fair : {false, true}) {
    ManualRig rig({.name = "db", .queue_capacity = 1, .fair = fair});
    const std::stop_source source;
    auto future = rig.lane.run(throwing, {.stop = source.get_token(), .delay = 1h});
    source.request_stop();
    EXPECT_EQ(outcome_now(future), Reason::cancelled);
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .dropped = 1}));
    EXPECT_TRUE(rig.lane.post(nothing, {.delay = 1s}));
  }
}

TEST(Delay, AShutdownRunsWhatIsDueAndDropsTheRest) {
  ManualRig rig(1, 4);
  auto due = rig.lane.run(nothing, {.delay = 1s});
  auto later = rig.lane.run(nothing, {.delay = 2s});
  auto retry = rig.lane.run([&] { return outcome(rig.lane.run(nothing, {.delay = 1s})); });
  rig.executor.advance(1s);
  EXPECT_EQ(rig.executor.shutdown(1h).dropped, 1U);
  EXPECT_EQ(outcome_now(due), Reason::none);
  EXPECT_EQ(outcome_now(later), Reason::closed);
  EXPECT_EQ(retry.get(), Reason::closed);
  EXPECT_EQ(rig.elapsed(), 1s);
}

TEST(Delay, ResetAndDisposeDropIt) {
  ManualRig rig(1, 4);
  post_many(rig.lane, 4, throwing, {.delay = 1s});
  EXPECT_EQ(rig.executor.reset(), 4U);
  post_many(rig.lane, 4, throwing, {.delay = std::chrono::hours::max()});
  rig.executor.dispose();
  std::vector expected(4, Reason::reset);
  expected.resize(8, Reason::closed);
  EXPECT_EQ(rig.reported, expected);
}

TEST(Delay, CountsAgainstTheDeadlineButNotAgainstMaxWait) {
  ManualRig rig(1, 4);
  rig.lane.pause();
  auto bounded = rig.lane.run(nothing, {.deadline = rig.start + 1s, .delay = 5s});
  auto patient = rig.lane.run(nothing, {.max_wait = 2s, .delay = 5s});
  EXPECT_EQ(outcome(bounded), Reason::expired);
  EXPECT_EQ(rig.elapsed(), 1s);
  EXPECT_EQ(outcome(patient), Reason::expired);
  EXPECT_EQ(rig.elapsed(), 7s);
}

TEST(Delay, StartsWhenItsCallerHasFoundRoom) {
  ManualRig rig(1, 1);
  must(rig.lane.post(nothing, {.delay = 5s}));
  EXPECT_EQ(rig.lane.post(nothing, {.wait_for_room = 1s, .delay = 1s}).reason(),
            Reason::queue_full);
  auto future = rig.lane.run(nothing, {.wait_for_room = 1h, .delay = 2s});
  EXPECT_EQ(rig.elapsed(), 5s);
  EXPECT_EQ(outcome(future), Reason::none);
  EXPECT_EQ(rig.elapsed(), 7s);
}

TEST(Delay, OfAPermitGrantsItLater) {
  ManualRig rig(1, 1);
  auto future = rig.lane.acquire({.delay = 3s});
  EXPECT_EQ(rig.lane.active(), 0U);
  const Permit permit = future.get();
  EXPECT_EQ(rig.elapsed(), 3s);
  EXPECT_EQ(rig.lane.active(), 1U);
}

TEST(Delay, KeepsItsPlaceWhenTheLimitsChange) {
  ManualRig rig(2, 4);
  auto light = rig.lane.run(nothing, {.delay = 1s});
  auto heavy = rig.lane.run(nothing, {.weight = 2, .delay = 1s});
  rig.lane.set_limits({.max_concurrency = 1, .queue_capacity = 0});
  EXPECT_EQ(outcome_now(heavy), Reason::bad_weight);
  EXPECT_EQ(outcome(light), Reason::none);
}

TEST(Delay, ATaskThatWaitsForOneInItsOwnFullLaneIsADeadlock) {
  const Rig rig(1, 1);
  auto waiter = rig.lane.run([&] { rig.lane.run(nothing, {.delay = 1ms}).get(); });
  EXPECT_EQ(outcome(waiter), Reason::would_deadlock);
  rig.finish();
}

TEST(Delay, AMillionFillTheLaneExactlyAndNoneStartsEarly) {
  constexpr int tasks = scaled(1'000'000);
  std::atomic<int> on_time = 0;
  const Rig rig(1, tasks);
  rig.lane.pause();
  for (int count = 0; count < tasks; ++count) {
    const std::chrono::microseconds delay(1 + count % 9973);
    must(rig.lane.post([&, due = Clock::now() + delay] { on_time += Clock::now() >= due ? 1 : 0; },
                       {.delay = delay}));
  }
  EXPECT_EQ(rig.lane.post(nothing, {.delay = 1s}).reason(), Reason::queue_full);
  rig.lane.resume();
  rig.release();
  EXPECT_EQ(on_time, tasks);
}

TEST(Delay, RacesPlainTasksAndCancellationWithoutLosingAPlace) {
  for_each_staffing(2, 4, [](Rig& rig) {
    std::atomic<bool> is_over = false;
    std::jthread rival([&] {
      while (!is_over) {
        static_cast<void>(rig.lane.post(nothing));
        std::this_thread::yield();
      }
    });
    for (int round = 0; round < 500; ++round) {
      const std::stop_source source;
      auto future = rig.lane.run(
          nothing,
          {.stop = source.get_token(), .wait_for_room = patience, .delay = (1 + round % 50) * 1us});
      spin_for(round % 70 * 1us);
      if (round % 3 == 0) {
        source.request_stop();
      }
      const Reason reason = outcome(future);
      EXPECT_TRUE(reason == Reason::none || (reason == Reason::cancelled && round % 3 == 0));
    }
    is_over = true;
    rival.join();
    rig.finish();
  });
}

}  // namespace
}  // namespace bulkhead::test
