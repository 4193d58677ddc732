#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <numeric>
#include <stop_token>
#include <vector>

#include "captures.hpp"
#include "heap.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

TEST(Isolation, ALaneKeepsItsWorkersAndItsQueueWhileEveryOtherIsBlockedAndFlooded) {
  const Rig rig({.partitions = 3,
                 .each = {.max_concurrency = 4, .queue_capacity = 5, .workers = 2},
                 .lanes = {{.name = "quiet", .max_concurrency = 3, .queue_capacity = 7}},
                 .shared_workers = 2});
  const std::jthread flood([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      (void)rig.executor.post(rig.gate.task());
    }
  });
  ASSERT_TRUE(rig.gate.reached_by(3 * 2 + 2));

  const Gate quiet;
  EXPECT_EQ(fill(rig.executor.lane("quiet"), quiet), 10);
  EXPECT_TRUE(quiet.reached_by(3));
  quiet.open();
  rig.executor.lane("quiet").drain();
  EXPECT_EQ(quiet.arrivals(), 10);
}

TEST(Isolation, ALanesWorkersNeverRunAnotherLanesTask) {
  const Rig rig({.partitions = 2, .each = {.max_concurrency = 2}});
  std::array<Log<pid_t>, 2> threads;
  race(2, [&](int index) {
    Log<pid_t>& log = threads.at(static_cast<std::size_t>(index));
    post_many(rig.executor.lane(static_cast<std::size_t>(index)), 1000, [&] { log.add(gettid()); },
              {.wait_for_room = patience});
  });
  rig.release();
  for (const pid_t thread : threads[0].distinct()) {
    EXPECT_FALSE(threads[1].distinct().contains(thread));
  }
}

TEST(ExactBounds, ABlockedLaneAcceptsItsSlotsPlusItsQueueOnEveryLap) {
  for (const int slots : {1, 3}) {
    for (const int places : {0, 1, 7, 8, 100}) {
      SCOPED_TRACE(std::to_string(slots) + " slots, " + std::to_string(places) + " places");
      for_each_staffing(slots, places, [](Rig& rig) {
        for (int lap = 0; lap < 4; ++lap) {
          expect_exact_bound(rig.lane);
        }
      });
    }
  }
}

TEST(ExactBounds, IsFullSaysWhetherTheNextGetsQueueFull) {
  const Rig rig(2, 3);
  for (int accepted = 0; accepted < 5; ++accepted) {
    EXPECT_FALSE(rig.lane.is_full());
    must(rig.lane.post(rig.gate.task()));
  }
  EXPECT_TRUE(rig.lane.is_full());
  EXPECT_EQ(rig.lane.post(nothing).reason(), Reason::queue_full);
  rig.gate.let_one_through();
  ASSERT_TRUE(rig.gate.reached_by(3));
  EXPECT_EQ(fill(rig.lane, rig.gate), 1);
}

TEST(Order, ASubmissionThatReturnedFirstRunsFirstWhicheverThreadMadeIt) {
  for_each_staffing(1, 2000, [](Rig& rig) {
    std::mutex turn;
    int submitted = 0;
    std::vector<int> ran;
    race(4, [&](int) {
      for (int count = 0; count < 500; ++count) {
        const std::lock_guard lock(turn);
        // Plain tasks and those with a time limit share one order.
        const TaskOptions options = count % 3 == 0 ? TaskOptions{.max_wait = 1h} : TaskOptions{};
        must(rig.lane.post(Job([&ran, place = submitted++] { ran.push_back(place); }), options));
      }
    });
    rig.release();
    EXPECT_EQ(ran.size(), 2000U);
    EXPECT_TRUE(std::ranges::is_sorted(ran));
  });
}

TEST(Order, NothingOvertakesAHeavyTaskThatWaits) {
  for_each_staffing(3, 5, [](Rig& rig) {
    Log<int> order;
    rig.occupy();
    must(rig.lane.post(order.task(1), {.weight = 3}));
    const Future<void> light = rig.lane.run(order.task(2));
    EXPECT_FALSE(rig.lane.try_run(nothing));
    EXPECT_FALSE(rig.lane.try_acquire());
    EXPECT_FALSE(light.wait_for(a_moment));
    rig.finish();
    EXPECT_EQ(order.entries(), (std::vector{1, 2}));
  });
}

TEST(Order, InALaneOfOneSlotEachTaskSeesTheWritesOfTheOneBefore) {
  const Rig rig({.lanes = {{.name = "db", .workers = 0}}, .shared_workers = 4});
  int unguarded = 0;
  const Job slow_increment = [&] {
    const int seen = unguarded;
    spin_for(1us);
    unguarded = seen + 1;
  };
  race(4, [&](int) { post_many(rig.lane, 1000, slow_increment, {.wait_for_room = patience}); });
  rig.release();
  EXPECT_EQ(unguarded, 4000);
}

TEST(OneOutcome, EachTaskIsCountedOnceAndItsOwnerIsTold) {
  Rig rig(1, 3);
  const std::stop_source source;
  rig.occupy();
  Future<void> completes = rig.lane.run(nothing);
  Future<void> fails = rig.lane.run(throwing);
  Future<void> dropped = rig.lane.run(nothing, {.stop = source.get_token()});
  Future<void> refused = rig.lane.run(nothing);
  source.request_stop();
  rig.release();
  EXPECT_EQ(outcome_now(completes), Reason::none);
  EXPECT_EQ(outcome_now(fails), Reason::threw);
  EXPECT_EQ(outcome_now(dropped), Reason::cancelled);
  EXPECT_EQ(outcome_now(refused), Reason::queue_full);
  EXPECT_EQ(rig.counts(),
            (Counts{.accepted = 4, .refused = 1, .completed = 2, .failed = 1, .dropped = 1}));
  EXPECT_EQ(rig.failures.size(), 0U);
}

// NOLINTBEGIN(bugprone-use-after-move, clang-analyzer-cplusplus.Move): that use is the promise.
TEST(OneOutcome, ARefusedCallableStillHoldsItsValue) {
  const Rig rig(1, 0);
  rig.occupy();
  auto answer = [request = std::make_unique<int>(7)] { return request ? *request : 0; };
  EXPECT_FALSE(rig.lane.post(std::move(answer)));
  EXPECT_FALSE(rig.lane.post(std::move(answer), {.weight = 2}));
  EXPECT_FALSE(rig.lane.post(std::move(answer), {.deadline = Clock::now()}));
  EXPECT_FALSE(rig.lane.post(std::move(answer), {.wait_for_room = 1ms}));
  EXPECT_FALSE(rig.lane.try_run(std::move(answer)));
  EXPECT_FALSE(rig.executor.run("no such key", std::move(answer)).admission());
  EXPECT_EQ(answer(), 7);
}

TEST(OneOutcome, ARefusedStdFunctionKeepsItsTargetWhereverThatIsStored) {
  const auto seven = std::make_shared<int>(7);
  const Rig rig(1, 0);
  const Rig broken({.context = {.capture = []() -> std::any { throw TaskError(); },
                                .restore = [](const std::any&) {}}});
  using Answer = std::function<int()>;
  for (Answer answer : {Answer([&] { return *seven; }), Answer([seven] { return *seven; })}) {
    const Gate gate;
    must(rig.lane.post(gate.task()));
    EXPECT_FALSE(rig.lane.post(std::move(answer)));
    EXPECT_FALSE(rig.lane.post(std::move(answer), {.wait_for_room = 1ms}));
    EXPECT_FALSE(rig.lane.try_run(std::move(answer)));
    EXPECT_FALSE(rig.executor.run("no such key", std::move(answer)).admission());
    EXPECT_THROW((void)broken.lane.post(std::move(answer)), TaskError);
    gate.open();
    rig.lane.drain();
    EXPECT_EQ(rig.lane.run(std::move(answer)).get(), 7);
  }
  EXPECT_EQ(seven.use_count(), 1);
}

TEST(OneOutcome, ARefusalLeavesTheBaseOfALargerObjectAlone) {
  struct Base {
    Base() = default;
    Base(Base&&) noexcept = default;
    virtual ~Base() = default;
    [[nodiscard]] virtual bool is_whole() const { return false; }
    void operator()() const {}
  };
  struct Whole : Base {
    [[nodiscard]] bool is_whole() const override { return true; }
  };
  const Rig rig(1, 0);
  rig.occupy();
  const std::unique_ptr<Base> task = std::make_unique<Whole>();
  EXPECT_FALSE(rig.lane.post(std::move(*task)));
  EXPECT_TRUE(task->is_whole());
}

// It counts as trivially copyable, because a template is no move constructor.
struct EmptiedByItsMove {
  EmptiedByItsMove() = default;
  EmptiedByItsMove(const EmptiedByItsMove&) = default;
  EmptiedByItsMove& operator=(const EmptiedByItsMove&) = default;
  template <std::same_as<EmptiedByItsMove> Other>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload)
  EmptiedByItsMove(Other&& other) noexcept : value(std::exchange(other.value, 0)) {}
  void operator()() const {}

  int value = 7;
};

TEST(OneOutcome, ARefusalUndoesEvenAMoveThatLooksTrivial) {
  const Rig rig(1, 0);
  rig.occupy();
  EmptiedByItsMove task;
  EXPECT_FALSE(rig.lane.post(std::move(task)));  // NOLINT(performance-move-const-arg)
  EXPECT_EQ(task.value, 7);
}

TEST(OneOutcome, ACallableThatLosesTheRaceForTheLastPlaceIsGivenBack) {
  const Rig rig(1, 1);
  std::jthread submitter;
  const Gate freezer;
  rig.occupy();
  submitter = std::jthread([&] {
    FreezingTask task(freezer);
    EXPECT_EQ(rig.lane.post(std::move(task), {.max_wait = 1h}).reason(), Reason::queue_full);
    EXPECT_TRUE(task.holds_its_value());
  });
  ASSERT_TRUE(freezer.reached_by(1));
  EXPECT_TRUE(rig.lane.post(nothing));
  freezer.open();
  submitter.join();
  rig.finish();
}

TEST(OneOutcome, ALambdaWhoseMoveMayThrowIsMovedAndNotCopied) {
  const Rig rig(1, 0);
  const std::string fixed = "a const capture is copied by a move, which may throw";
  std::vector<std::unique_ptr<int>> items;  // It claims to be copyable.
  items.push_back(std::make_unique<int>(7));
  auto task = [fixed, items = std::move(items)] { return fixed.empty() ? 0 : *items.at(0); };
  rig.occupy();
  EXPECT_EQ(rig.lane.post(std::move(task), {.wait_for_room = 1ms}).reason(), Reason::queue_full);
  rig.finish();
  EXPECT_EQ(rig.lane.run(std::move(task)).get(), 7);
}
// NOLINTEND(bugprone-use-after-move, clang-analyzer-cplusplus.Move)

TEST(CompletionOrder, CapturesAreDestroyedWhileTheSlotIsHeldAndTheFutureIsNotReady) {
  const Rig rig(1, 0);
  const Gate in_destructor;
  Future<void> future = rig.lane.run(holding(on_destruction(in_destructor.task())));
  ASSERT_TRUE(in_destructor.reached_by(1));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .active = 1}));
  EXPECT_FALSE(future.ready());
  EXPECT_FALSE(rig.executor.drain_for(0s));
}

TEST(CompletionOrder, TheSlotIsFreeAndCountedBeforeTheCallbackAndDrainWaitsForThat) {
  const Rig rig(1, 0);
  const Gate in_callback;
  rig.lane.run(rig.gate.task()).on_done([wait = in_callback.task()](Future<void>) { wait(); });
  rig.gate.open();
  ASSERT_TRUE(in_callback.reached_by(1));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .completed = 1}));
  EXPECT_FALSE(rig.lane.is_full());
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
}

TEST(CompletionOrder, AsManyLoopingCallersAsSlotsAreNeverRefused) {
  for (const int callers : {1, 4}) {
    for_each_staffing(callers, 0, [&](Rig& rig) {
      race(callers, [&](int) {
        for (int round = 0; round < 1000; ++round) {
          outcome(rig.lane.run(round % 16 == 0 ? Job(throwing) : Job(nothing)));
        }
      });
      EXPECT_EQ(rig.counts().refused, 0U);
    });
  }
}

TEST(SafeOnAnIoThread, SubmittingNeverRunsATaskEvenUnderOverload) {
  const Rig rig(1, 2);
  std::atomic<int> ran_on_submitter = 0;
  const Job task = [&, submitter = gettid()] { ran_on_submitter += gettid() == submitter ? 1 : 0; };
  for (int round = 0; round < 2000; ++round) {
    (void)rig.lane.post(task);
    (void)rig.lane.try_post(task);
    if (round % 100 == 0) {
      rig.lane.run(task).wait();
      rig.lane.drain();
    }
  }
  rig.release();
  EXPECT_EQ(ran_on_submitter, 0);
}

TEST(SafeOnAnIoThread, InSteadyStatePostOfAPlainTaskAllocatesNothing) {
  const Rig rig({.partitions = 1, .each = {.queue_capacity = 2000}});
  const auto allocations_in_bursts_of = [&](int burst) {
    const std::array<char, 40> largest_plain{};
    const std::int64_t before = allocations_by_this_thread();
    for (int round = 0; round < 50; ++round) {
      for (int pair = 0; pair < burst / 2; ++pair) {
        must(rig.lane.post(Job(nothing)));
        must(rig.executor.post("key", [largest_plain] { (void)largest_plain; }));
      }
      rig.lane.drain();
    }
    return allocations_by_this_thread() - before;
  };
  rig.finish();  // Fills the lane once, so that its records exist.
  allocations_in_bursts_of(200);
  EXPECT_EQ(allocations_in_bursts_of(200), 0);

  const std::int64_t before = allocations_by_this_thread();
  must(rig.lane.post([too_large = std::array<char, 4096>()] { (void)too_large; }));
  EXPECT_GT(allocations_by_this_thread(), before) << "allocations are not being counted";
}

TEST(SafeOnAnIoThread, ARefusalAllocatesNothing) {
  const Rig rig(1, 1);
  fill(rig.lane, rig.gate);
  const std::int64_t before = allocations_by_this_thread();
  for (int round = 0; round < 1000; ++round) {
    (void)rig.lane.post(nothing);
    (void)rig.lane.run(nothing);
  }
  EXPECT_EQ(allocations_by_this_thread(), before);
}

TEST(LockFree, AFrozenSubmitterHoldsUpNobodyAndCostsAtMostItsOwnPlace) {
  for_each_staffing(2, 3, [](Rig& rig) {
    std::jthread submitter;
    const Gate freezer;
    submitter = std::jthread(
        [&] { EXPECT_EQ(outcome(rig.lane.run(FreezingTask(freezer))), Reason::none); });
    ASSERT_TRUE(freezer.reached_by(1));

    for (int round = 0; round < 200; ++round) {  // Many laps of the queue.
      ASSERT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
    }
    EXPECT_GE(fill(rig.lane, rig.gate), 4);
    rig.release();
    freezer.open();
    submitter.join();
    rig.finish();
  });
}

TEST(LockFree, AThreadFrozenWhileItDropsATaskHoldsUpNoSubmitterAndNoTask) {
  const Rig rig(1, 3);
  const std::stop_source source;
  std::jthread canceller;
  const Gate freezer;
  rig.occupy();
  must(rig.lane.post(holding(on_destruction(freezer.task())), {.stop = source.get_token()}));
  canceller = std::jthread([&] { source.request_stop(); });
  ASSERT_TRUE(freezer.reached_by(1));
  rig.gate.open();
  for (int round = 0; round < 50; ++round) {
    ASSERT_EQ(outcome(rig.lane.run(nothing)), Reason::none);
  }
}

TEST(QuietWhenIdle, NoThreadWakesOnceTheWorkIsDone) {
  const NewThreads threads;
  const Rig rig({.partitions = 2,
                 .each = {.max_concurrency = 3, .spare_workers = 1, .workers = 2},
                 .shared_workers = 2});
  rig.lane.run(nothing, {.weight = 2, .max_wait = 1h, .timeout = 1h}).get();
  EXPECT_EQ(outcome(rig.lane.run(rig.gate.task(), {.timeout = 1ms})), Reason::timed_out);
  rig.finish();

  const auto activity = [&] {
    std::string all;
    for (const pid_t thread : threads.alive()) {
      all += (is_asleep(thread) ? sleep_count(thread) : "running") + " ";
    }
    return all;
  };
  EXPECT_TRUE(eventually([&] {
    const std::string before = activity();
    std::this_thread::sleep_for(300ms);  // The time over which they are watched.
    return !mentions(before, {"running"}) && activity() == before;
  }));
}

}  // namespace
}  // namespace bulkhead::test
