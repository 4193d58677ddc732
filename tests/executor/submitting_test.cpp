#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

int forty_two() { return 42; }

struct ThrowsWhenCopied {
  ThrowsWhenCopied() = default;
  ThrowsWhenCopied(const ThrowsWhenCopied& /*other*/) { throw TaskError(); }
  ThrowsWhenCopied(ThrowsWhenCopied&&) = default;
  void operator()() const {}
};

TEST(Submitting, EveryFormRunsItsTask) {
  const Rig rig({.partitions = 1, .each = {.max_concurrency = 8}});
  std::atomic<int> ran = 0;
  const Job task = counting(ran);
  for (const Submitter* target : std::array<const Submitter*, 2>{&rig.executor, &rig.lane}) {
    must(target->post(task));
    must(target->post("key", task));
    must(target->try_post(task));
    must(target->try_post("key", task));
    target->run(task).get();
    target->run("key", task).get();
    target->try_run(task).value().get();
    target->try_run("key", task).value().get();
    rig.executor.drain();
  }
  EXPECT_EQ(ran, 16);
}

TEST(Submitting, TakesAnyCallable) {
  const Rig rig(1, 10);
  EXPECT_EQ(rig.lane.run(forty_two).get(), 42);
  EXPECT_EQ(rig.lane.run(std::function<int()>(forty_two)).get(), 42);
  EXPECT_EQ(rig.lane.run([owned = std::make_unique<int>(41)]() mutable { return ++*owned; }).get(),
            42);
  std::array<int, 1000> large{};
  large.back() = 42;
  EXPECT_EQ(rig.lane.run([large] { return large.back(); }).get(), 42);
}

TEST(Submitting, CopiesAnLvalue) {
  const Rig rig(1, 10);
  const auto capture = std::make_shared<int>();
  Job task = holding(capture);
  must(rig.lane.post(task));
  rig.release();
  EXPECT_EQ(capture.use_count(), 2);
}

TEST(Submitting, AnEmptyFunctionIsRefused) {
  const Rig rig(1, 10);
  void (*const null)() = nullptr;
  EXPECT_EQ(rig.lane.post(Job()).reason(), Reason::empty_task);
  EXPECT_EQ(rig.lane.try_post(null).reason(), Reason::empty_task);
  EXPECT_EQ(outcome(rig.lane.try_run(Job()).value()), Reason::empty_task);
  EXPECT_EQ(rig.stats().refused_by[Reason::empty_task], 3U);
}

TEST(Submitting, TryNeverQueues) {
  const Rig rig(1, 10);
  rig.occupy();
  const Admission admission = rig.lane.try_post(nothing, {.wait_for_room = 1h});
  EXPECT_FALSE(admission);
  EXPECT_EQ(admission.reason(), Reason::no_slot);
  EXPECT_EQ(admission.limit(), 1);
  EXPECT_FALSE(rig.lane.try_run(nothing));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .refused = 2, .active = 1}));
}

TEST(Submitting, ARefusalNamesTheLaneAndTheLimitAndOutlivesTheExecutor) {
  std::optional<Future<void>> refused;
  {
    const Rig rig(2, 37);
    fill(rig.lane, rig.gate);
    refused = rig.lane.run(nothing);
  }
  EXPECT_TRUE(refused->ready());
  EXPECT_EQ(refused->admission().reason(), Reason::queue_full);
  EXPECT_EQ(refused->admission().lane(), "db");
  EXPECT_EQ(refused->admission().limit(), 37);
  try {
    refused->get();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.lane(), "db");
    EXPECT_TRUE(mentions(error.what(), {"db", "queue_full", "37"}));
  }
}

TEST(Submitting, AThrowingCopyReachesTheCallerAndLeaksNothing) {
  const Rig rig(1, 2);
  const ThrowsWhenCopied task;
  EXPECT_THROW((void)rig.lane.post(task), TaskError);
  EXPECT_THROW((void)rig.lane.run(task, {.timeout = 1h}), TaskError);
  EXPECT_EQ(rig.counts(), Counts{});
  rig.finish();
}

TEST(Submitting, TheExecutorSumsItsLanesAndIsFullOnlyWhenAllAre) {
  const Rig rig({.partitions = 2, .each = {.max_concurrency = 2, .queue_capacity = 3}});
  fill(rig.lane, rig.gate);
  EXPECT_FALSE(rig.executor.is_full());
  fill(rig.executor.lane(1), rig.gate);
  EXPECT_TRUE(rig.executor.is_full());
  EXPECT_EQ(rig.executor.active(), 4U);
  EXPECT_EQ(rig.executor.pending(), 6U);
}

TEST(Submitting, EveryReasonHasItsOwnName) {
  std::set<std::string_view> names;
  for (std::size_t reason = 0; reason < reason_count; ++reason) {
    names.insert(to_string(static_cast<Reason>(reason)));
  }
  EXPECT_EQ(names.size(), reason_count);
  EXPECT_EQ(to_string(Reason::would_deadlock), "would_deadlock");
  EXPECT_EQ(to_string(Reason::timed_out), "timed_out");
}

TEST(Weights, ATaskHoldsThatManySlotsAndOneQueuePlace) {
  const Rig rig(4, 2);
  rig.occupy(1, {.weight = 3});
  EXPECT_EQ(rig.lane.try_post(nothing, {.weight = 2}).reason(), Reason::no_slot);
  rig.occupy();
  EXPECT_EQ(rig.stats().slots_in_use, 4);
  post_many(rig.lane, 2, nothing, {.weight = 4});
  EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::queue_full);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 4, .refused = 2, .active = 2, .pending = 2}));
  rig.finish();
}

TEST(Weights, BelowOneOrAboveTheLanesSlotsAreRefused) {
  const Rig rig(4, 2);
  for (const int weight : {0, -1, 5, INT32_MIN, INT32_MAX}) {
    const Admission admission = rig.lane.post(nothing, {.weight = weight});
    EXPECT_EQ(admission.reason(), Reason::bad_weight);
    EXPECT_EQ(admission.limit(), 4);
    EXPECT_EQ(outcome(rig.lane.try_run(nothing, {.weight = weight}).value()), Reason::bad_weight);
  }
  rig.finish();
}

TEST(Weights, WithNoQueueATaskThatDoesNotFitIsRefusedAndALighterOneIsNot) {
  const Rig rig(3, 0);
  rig.occupy(1, {.weight = 2});
  EXPECT_EQ(rig.lane.post(nothing, {.weight = 2}).reason(), Reason::queue_full);
  EXPECT_FALSE(rig.lane.is_full());
  EXPECT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
}

TEST(Weights, TheLargestAreCountedExactly) {
  constexpr int slots = 1 << 20;
  const Rig rig({.lanes = {{.name = "db", .max_concurrency = slots, .workers = 2}}});
  for (int round = 0; round < 5000; ++round) {  // The weights add up to more than 2^32.
    rig.lane.run(nothing, {.weight = slots}).get();
  }
  rig.occupy(1, {.weight = slots - 1});
  rig.occupy();
  EXPECT_EQ(rig.lane.try_post(nothing).reason(), Reason::no_slot);
}

TEST(Weights, RunningTasksNeverHoldMoreThanTheLanesSlots) {
  for_each_staffing(4, 8, [](Rig& rig) {
    std::atomic<int> held = 0;
    std::atomic<int> excesses = 0;
    race(4, [&](int thread) {
      const int weight = thread + 1;
      const Job task = [&, weight] {
        excesses += (held += weight) > 4 ? 1 : 0;
        spin_for(5us);
        held -= weight;
      };
      post_many(rig.lane, 200, task, {.weight = weight, .wait_for_room = patience});
    });
    rig.finish();
    EXPECT_EQ(excesses, 0);
  });
}

TEST(Bulk, AdmitsWhatFitsInOrderAndSaysHowMany) {
  const Rig rig(1, 3);
  Log<int> order;
  const std::vector<Job> tasks{order.task(0), order.task(1), order.task(2), order.task(3)};
  rig.occupy();
  EXPECT_EQ(rig.lane.post_bulk(tasks), 3U);
  EXPECT_EQ(rig.lane.post_bulk(tasks), 0U);
  rig.finish();
  EXPECT_EQ(order.entries(), (std::vector{0, 1, 2}));
}

TEST(Bulk, MovesWhatItTakesAndLeavesTheRestUntouched) {
  const Rig rig(1, 1);
  std::vector<Job> tasks(3, rig.gate.task());
  const std::ranges::subrange moving(std::make_move_iterator(tasks.begin()),
                                     std::make_move_iterator(tasks.end()));
  EXPECT_EQ(rig.lane.post_bulk(moving), 2U);
  EXPECT_FALSE(tasks[1]);
  EXPECT_TRUE(tasks[2]);
}

TEST(Bulk, MovesCallablesThatCannotBeCopied) {
  struct Request {
    std::unique_ptr<int> body = std::make_unique<int>();
    void operator()() const { EXPECT_TRUE(body); }
  };
  const Rig rig(1, 2);
  rig.occupy();
  std::array<Request, 3> requests;
  EXPECT_EQ(rig.lane.post_bulk(requests), 2U);
  EXPECT_FALSE(requests[1].body);
  EXPECT_TRUE(requests[2].body);
}

TEST(Bulk, StartsAsManyWorkersAsItHasTasks) {
  for_each_staffing(4, 0, [](Rig& rig) {
    EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>(5, rig.gate.task())), 4U);
    EXPECT_TRUE(rig.gate.reached_by(4));
  });
}

TEST(Bulk, GoesToOneLane) {
  const Rig rig({.partitions = 4, .each = {.queue_capacity = 2}});
  const std::vector<Job> tasks(8, rig.gate.task());
  EXPECT_EQ(rig.executor.post_bulk(tasks), 3U);
  rig.release();
  const Gate second;
  EXPECT_EQ(rig.executor.post_bulk("key", std::vector<Job>(8, second.task())), 3U);
  EXPECT_TRUE(rig.executor.lane_for("key").is_full());
}

TEST(Bulk, StopsAtAnEmptyTaskAndTakesAnEmptyRange) {
  const Rig rig(1, 10);
  EXPECT_EQ(rig.executor.post_bulk("no such key", std::vector<Job>{nothing}), 0U);
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>()), 0U);
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>{nothing, nullptr, nothing}), 1U);
  rig.finish();
}

TEST(Bulk, WhatItAcceptedBeforeAThrowStillRuns) {
  const NewThreads threads;
  const Rig rig(1, 10);
  ASSERT_TRUE(threads.fall_asleep());
  std::vector<Job> tasks(2, rig.gate.task());
  tasks[1] = ThrowsWhenCopied();
  EXPECT_THROW((void)rig.lane.post_bulk(tasks), TaskError);
  EXPECT_TRUE(rig.gate.reached_by(1));
}

TEST(Bulk, WakesTheLaneBeforeItWaitsForRoom) {
  const NewThreads threads;
  const Rig rig(1, 2);
  ASSERT_TRUE(threads.fall_asleep());
  std::atomic<int> ran = 0;
  EXPECT_EQ(rig.lane.post_bulk(std::vector<Job>(50, counting(ran)), {.wait_for_room = patience}),
            50U);
  rig.finish();
  EXPECT_EQ(ran, 50);
}

TEST(Submitting, TakesACallableThatRunsOnlyAsAnRvalue) {
  struct Once {
    int operator()() && { return 7; }
  };
  const Rig rig(1, 1);
  std::vector<Future<int>> futures(1);
  EXPECT_FALSE(futures[0].valid());
  futures[0] = rig.lane.run(Once{});
  EXPECT_EQ(futures[0].get(), 7);
}

TEST(Submitting, MovesABulkFromAnRvalueContainerAndCopiesItFromAView) {
  const Rig rig(1, 5);
  const auto shared = std::make_shared<int>();
  rig.occupy();
  std::vector<Job> jobs(2, [shared] {});
  EXPECT_EQ(rig.lane.post_bulk(std::span(jobs)), 2U);
  EXPECT_EQ(shared.use_count(), 5);
  EXPECT_EQ(rig.lane.post_bulk(std::move(jobs)), 2U);
  EXPECT_EQ(shared.use_count(), 5);
  rig.finish();
}

TEST(Submitting, ReadsANullKeyAsEmptyAndAnOddUnitOfTimeExactlyEnough) {
  const char* const missing = nullptr;
  EXPECT_EQ(Key(missing).text(), "");
  const std::chrono::duration<std::int64_t, std::ratio<1, 90'000>> ticks = std::chrono::years(50);
  EXPECT_LT(std::chrono::abs(Duration(ticks) - std::chrono::years(50)), 1us);
}

}  // namespace
}  // namespace bulkhead::test
