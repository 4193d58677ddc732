#include <gtest/gtest.h>

#include <atomic>
#include <list>
#include <stop_token>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

constexpr std::chrono::hours for_ever = std::chrono::hours::max();

/// Blocks on a full lane, and expects to be given that answer in the end.
Job submits(const Lane& lane, Reason answer, const Job& task = nothing,
            const TaskOptions& options = {.wait_for_room = for_ever}) {
  return [=] { EXPECT_EQ(lane.post(task, options).reason(), answer); };
}

TEST(WaitForRoom, ThatRunsOutIsOneRefusalAsQueueFull) {
  const Rig rig(1, 0);
  rig.occupy();
  for (const Duration limit :
       {Duration(std::chrono::hours::min()), Duration(0s), Duration(a_moment)}) {
    const auto start = Clock::now();
    EXPECT_EQ(rig.lane.post(nothing, {.wait_for_room = limit}).reason(), Reason::queue_full);
    EXPECT_GE(Clock::now() - start, std::chrono::nanoseconds(limit));
  }
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .refused = 3, .active = 1}));
  rig.finish();
}

TEST(WaitForRoom, DoesNotWaitOutOtherRefusals) {
  const Rig rig(1, 0);
  rig.occupy();
  submits(rig.lane, Reason::bad_weight, nothing, {.weight = 2, .wait_for_room = for_ever})();
  submits(rig.lane, Reason::empty_task, nullptr)();
}

TEST(WaitForRoom, BlockedSubmittersGetPlacesInOrder) {
  for (const int places : {0, 2}) {
    const Rig rig(1, places);
    Log<int> order;
    fill(rig.lane, rig.gate);
    std::list<BlockedCall> blocked;
    for (int index = 0; index < 5; ++index) {
      blocked.emplace_back(submits(rig.lane, Reason::none, order.task(index)));
    }
    rig.gate.open();
    submits(rig.lane, Reason::none, order.task(5))();  // A newcomer queues behind them.
    blocked.clear();
    rig.finish();
    EXPECT_EQ(order.entries(), (std::vector{0, 1, 2, 3, 4, 5}));
  }
}

TEST(WaitForRoom, EndsWhenADropOrANewLimitMakesRoom) {
  Rig rig({.lanes = {{.name = "db", .queue_capacity = 1, .queue_capacity_ceiling = 2}}});
  const std::stop_source source;
  rig.occupy();
  must(rig.lane.post(nothing, {.stop = source.get_token()}));
  for (const Job& make_room :
       std::vector<Job>{[&] { source.request_stop(); }, [&] { rig.executor.reset(); },
                        [&] { rig.lane.set_limits({.queue_capacity = 2}); }}) {
    const BlockedCall blocked(submits(rig.lane, Reason::none));
    make_room();
  }
  rig.finish();
}

TEST(WaitForRoom, OneThatLeavesPassesItsTurnOn) {
  const Rig rig(2, 0);
  const std::stop_source source;
  rig.occupy();
  const BlockedCall heavy(
      submits(rig.lane, Reason::cancelled, nothing,
              {.weight = 2, .stop = source.get_token(), .wait_for_room = for_ever}));
  rig.occupy();
  const BlockedCall light(submits(rig.lane, Reason::none));
  rig.gate.let_one_through();
  EXPECT_TRUE(eventually([&] { return rig.lane.active() == 1; }));
  EXPECT_FALSE(light.returned());
  source.request_stop();
}

TEST(WaitForRoom, EndsAtTheDeadline) {
  const Rig rig(1, 0);
  rig.occupy();
  submits(rig.lane, Reason::expired, nothing,
          {.deadline = Clock::now() + a_moment, .wait_for_room = for_ever})();
}

TEST(WaitForRoom, EndsWhenTheTaskBecomesTooHeavy) {
  const Rig rig(2, 0);
  rig.occupy();
  const BlockedCall heavy(
      submits(rig.lane, Reason::bad_weight, nothing, {.weight = 2, .wait_for_room = for_ever}));
  rig.lane.set_limits({.max_concurrency = 1});
}

TEST(WaitForRoom, AllLeaveAtShutdownOrCloseWhileTheWorkerIsStillStuck) {
  const std::vector<std::function<void(Rig&)>> endings{
      [](Rig& rig) { rig.executor.shutdown(); }, [](Rig& rig) { rig.executor.dispose(); },
      [](Rig& rig) { rig.executor.shutdown(0s); }, [](Rig& rig) { rig.lane.close(); }};
  for (const auto& end : endings) {
    Rig rig(1, 0);
    rig.occupy();
    std::list<BlockedCall> blocked;
    for (int index = 0; index < 3; ++index) {
      blocked.emplace_back(submits(rig.lane, Reason::closed));
    }
    const std::jthread ending([&] { end(rig); });
    blocked.clear();
    rig.gate.open();
  }
}

TEST(WaitForRoom, OnOnesOwnLaneWithNoWayForwardIsRefusedAsWouldDeadlock) {
  for (const int places : {0, 2}) {
    const Rig rig(1, places);
    const Job task = [&] {
      post_many(rig.lane, places, nothing);
      submits(rig.lane, Reason::would_deadlock)();
    };
    EXPECT_EQ(outcome(rig.lane.run(task)), Reason::none);
    rig.finish();
  }
}

TEST(WaitForRoom, OnOnesOwnLaneWorksWhenAnotherSlotCanDrainIt) {
  const Rig rig(2, 1);
  const Job producer = [&] { post_many(rig.lane, 200, nothing, {.wait_for_room = for_ever}); };
  EXPECT_EQ(outcome(rig.lane.run(producer)), Reason::none);
}

TEST(WaitForRoom, WhenEveryWorkerWaitsOnItsOwnLaneOneIsRefused) {
  const Rig rig(2, 0);
  Log<Reason> answers;
  post_many(rig.lane, 2, [&, wait = rig.gate.task()] {
    wait();
    answers.add(rig.lane.post(nothing, {.wait_for_room = patience / 2}).reason());
  });
  ASSERT_TRUE(rig.gate.reached_by(2));
  rig.finish();
  EXPECT_EQ(answers.distinct(), (std::set{Reason::none, Reason::would_deadlock}));
}

TEST(WaitForRoom, OnOnesOwnLanePassesACallerThatNeedsOnesSlot) {
  const Rig rig(2, 0);
  Future<void> task = rig.lane.run([&, wait = rig.gate.task()] {
    wait();
    submits(rig.lane, Reason::none)();
  });
  const BlockedCall heavy(
      submits(rig.lane, Reason::none, nothing, {.weight = 2, .wait_for_room = for_ever}));
  rig.gate.open();
  EXPECT_EQ(outcome(std::move(task)), Reason::none);
}

TEST(WaitForRoom, OnOnesOwnLaneIsRefusedOnceThePlaceGoesToATaskThatNeedsOnesSlot) {
  const Rig rig(2, 1);
  const Gate start;
  rig.occupy();
  Future<void> task = rig.lane.run([&, wait = start.task()] {
    wait();
    submits(rig.lane, Reason::would_deadlock)();
  });
  must(rig.lane.post(nothing));
  const BlockedCall heavy(
      submits(rig.lane, Reason::none, nothing, {.weight = 2, .wait_for_room = for_ever}));
  start.open();
  EXPECT_FALSE(task.wait_for(a_moment));
  rig.gate.open();
  EXPECT_EQ(outcome(std::move(task)), Reason::none);
}

TEST(WaitForRoom, GivesBatchProducersBackPressureAndLosesNothing) {
  for_each_staffing(2, 1, [](Rig& rig) {
    race(4, [&](int) { post_many(rig.lane, 500, nothing, {.wait_for_room = patience}); });
    rig.release();
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 2000, .completed = 2000}));
  });
}

}  // namespace
}  // namespace bulkhead::test
