#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

#include "captures.hpp"
#include "heap.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

TEST(Cancellation, AStoppedTokenIsRefusedEvenWithASlotFree) {
  const Rig rig(1, 5);
  const std::stop_source source;
  source.request_stop();
  const TaskOptions stopped{.stop = source.get_token()};
  EXPECT_EQ(rig.lane.post(nothing, stopped).reason(), Reason::cancelled);
  EXPECT_EQ(outcome(rig.lane.try_run(nothing, stopped).value()), Reason::cancelled);
  EXPECT_EQ(rig.counts(), Counts{.refused = 2});
}

TEST(Cancellation, GivesThePlaceBackAtOnceAndKeepsTheOthersInOrder) {
  for_each_staffing(1, 5, [](Rig& rig) {
    const std::stop_source source;
    const auto capture = std::make_shared<int>();
    Log<int> order;
    rig.occupy();
    must(rig.lane.post(order.task(1)));
    Future<void> first = rig.lane.run(holding(capture), {.stop = source.get_token()});
    must(rig.lane.post(order.task(2)));
    Future<void> second = rig.lane.run(holding(capture), {.stop = source.get_token()});
    must(rig.lane.post(order.task(3)));

    source.request_stop();
    EXPECT_EQ(outcome_now(first), Reason::cancelled);
    EXPECT_EQ(outcome_now(second), Reason::cancelled);
    EXPECT_EQ(capture.use_count(), 1);
    post_many(rig.lane, 2, order.task(4));
    EXPECT_TRUE(rig.lane.is_full());
    rig.finish();
    EXPECT_EQ(order.entries(), (std::vector{1, 2, 3, 4, 4}));
  });
}

TEST(Cancellation, DropsATaskThatHoldsASlotButHasNoWorker) {
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = 2, .workers = 1}}});
  const std::stop_source source;
  rig.occupy();
  Future<void> future = rig.lane.run(nothing, {.stop = source.get_token()});
  EXPECT_EQ(rig.lane.active(), 2U);
  source.request_stop();
  EXPECT_EQ(outcome_now(future), Reason::cancelled);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .dropped = 1, .active = 1}));
  rig.finish();
}

TEST(Cancellation, OfAHeavyTaskAtTheHeadStartsTheLightOnesWithNoFurtherEvent) {
  for_each_staffing(4, 5, [](Rig& rig) {
    const std::stop_source source;
    rig.occupy();
    must(rig.lane.post(nothing, {.weight = 4, .stop = source.get_token()}));
    post_many(rig.lane, 3, rig.gate.task());
    EXPECT_EQ(rig.lane.pending(), 4U);
    source.request_stop();
    EXPECT_TRUE(rig.gate.reached_by(4));
    rig.finish();
  });
}

TEST(Cancellation, NeverInterruptsAStartedTaskButTellsItsToken) {
  const Rig rig(2, 0);
  const std::stop_source source;
  const std::function<bool(std::stop_token)> task = [wait = rig.gate.task()](const auto& token) {
    wait();
    return token.stop_requested();
  };
  Future<bool> told = rig.lane.run(task, {.stop = source.get_token()});
  Future<bool> bystander = rig.lane.run(task);
  ASSERT_TRUE(rig.gate.reached_by(2));
  source.request_stop();
  EXPECT_FALSE(told.ready());
  rig.release();
  EXPECT_TRUE(told.get());
  EXPECT_FALSE(bystander.get());
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .completed = 2}));
}

TEST(Cancellation, ATaskOrACallbackMayStopItsOwnSource) {
  const Rig rig(1, 5);
  const std::stop_source source;
  const TaskOptions options{.stop = source.get_token()};
  rig.occupy();
  Future<void> stopper = rig.lane.run(Job([&] { source.request_stop(); }), options);
  rig.lane.run(nothing, options).on_done([&](Future<void> done) {
    source.request_stop();
    EXPECT_EQ(outcome(done), Reason::cancelled);
  });
  rig.finish();
  EXPECT_EQ(outcome(stopper), Reason::none);
}

TEST(Cancellation, AfterTheTaskOrTheExecutorHasEndedIsHarmless) {
  const std::stop_source source;
  Future<void> future = Rig(1, 5).lane.run(nothing, {.stop = source.get_token()});
  source.request_stop();
  EXPECT_EQ(outcome_now(future), Reason::none);
}

TEST(Cancellation, ThatRacesTheSubmissionOrTheStartEitherDropsOrRunsTheTask) {
  const Rig rig(1, 1);
  std::vector<std::stop_source> sources(2000);
  std::atomic<std::size_t> reached = 0;
  const std::jthread canceller([&] {
    for (std::size_t round = 0; round < sources.size(); ++round) {
      while (reached <= round) {
        std::this_thread::yield();
      }
      sources[round].request_stop();
    }
  });
  for (const std::stop_source& source : sources) {
    bool ran = false;
    ++reached;
    spin_for(std::chrono::nanoseconds(reached % 100 * 100));
    const Reason reason =
        outcome(rig.lane.run(Job([&] { ran = true; }), {.stop = source.get_token()}));
    EXPECT_EQ(reason, ran ? Reason::none : Reason::cancelled);
  }
  rig.finish();
}

TEST(Cancellation, AMillionTasksBehindALiveOneNeverFillTheLaneOrTheHeap) {
  const Rig rig({.partitions = 1, .each = {.queue_capacity = 2}, .on_error = ignore_failure});
  constexpr int tasks = scaled(1'000'000);
  rig.occupy();
  Future<void> live = rig.lane.run(nothing);
  const std::int64_t before = bytes_in_use();
  for (int count = 0; count < tasks; ++count) {
    const std::stop_source source;
    must(rig.lane.post(nothing, {.stop = source.get_token()}));
    source.request_stop();
  }
  EXPECT_LT(bytes_in_use() - before, flat_memory(tasks));
  EXPECT_EQ(rig.stats().dropped_by[Reason::cancelled], std::uint64_t{tasks});
  rig.finish();
  EXPECT_EQ(outcome(live), Reason::none);
}

TEST(Cancellation, ALongLivedTokenKeepsNothingOfFinishedTasks) {
  const Rig rig(1, 1000);
  constexpr int tasks = scaled(200'000);
  const std::stop_source source;
  const std::int64_t before = bytes_in_use();
  post_many(rig.lane, tasks, nothing, {.stop = source.get_token(), .wait_for_room = patience});
  rig.release();
  EXPECT_LT(bytes_in_use() - before, flat_memory(tasks));
}

}  // namespace
}  // namespace bulkhead::test
