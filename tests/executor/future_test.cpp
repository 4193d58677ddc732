#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

template <std::size_t Alignment>
struct alignas(Alignment) Aligned {
  Aligned() { check(); }
  Aligned(const Aligned& /*other*/) noexcept { check(); }
  Aligned& operator=(const Aligned&) = delete;
  Aligned operator()() const { return *this; }

  void check() const { EXPECT_EQ(reinterpret_cast<std::uintptr_t>(this) % Alignment, 0U); }
};

TEST(Future, GivesAValueAMoveOnlyValueOrALargeOne) {
  const Rig rig(1, 10);
  EXPECT_EQ(rig.lane.run([] { return std::string(100, 'x'); }).get(), std::string(100, 'x'));
  EXPECT_EQ(*rig.lane.run([] { return std::make_unique<int>(7); }).get(), 7);
  const auto large = [] {
    std::array<int, 5000> numbers{};
    numbers.back() = 7;
    return numbers;
  };
  EXPECT_EQ(rig.lane.run(large).get().back(), 7);
}

TEST(Future, GivesAReferenceToTheSameObject) {
  const Rig rig(1, 10);
  std::string text = "kept";
  EXPECT_EQ(&rig.lane.run([&]() -> std::string& { return text; }).get(), &text);
  EXPECT_EQ(&rig.lane.run([&]() -> const std::string& { return text; }).get(), &text);
  std::string&& moved = rig.lane.run([&]() -> std::string&& { return std::move(text); }).get();
  EXPECT_EQ(&moved, &text);
}

TEST(Future, AlignsOverAlignedCallablesAndResults) {
  const Rig rig(1, 10);
  for (int round = 0; round < 8; ++round) {
    EXPECT_EQ(outcome(rig.lane.run(Aligned<64>())), Reason::none);
    EXPECT_EQ(outcome(rig.lane.run(Aligned<256>())), Reason::none);
  }
}

TEST(Future, RethrowsWhatTheTaskThrewWhateverItsType) {
  const Rig rig(1, 10);
  EXPECT_THROW(rig.lane.run(throwing).get(), TaskError);
  EXPECT_THROW(rig.lane.run(Job([] { throw 7; })).get(), int);
  EXPECT_EQ(rig.stats().failed_by[Reason::threw], 2U);
  rig.finish();
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(Future, IsNotReadyUntilItsTaskEnds) {
  const Rig rig(1, 10);
  Future<void> future = rig.lane.run(rig.gate.task());
  EXPECT_TRUE(future.admission());
  EXPECT_FALSE(future.ready());
  for (const Duration short_wait :
       {Duration(0s), Duration(-1s), Duration(1ms), Duration(std::chrono::hours::min())}) {
    EXPECT_FALSE(future.wait_for(short_wait));
  }
  BlockedCall waiter([&] { EXPECT_TRUE(future.wait_for(std::chrono::hours::max())); });
  rig.gate.open();
  waiter.join();
  future.wait();
  EXPECT_TRUE(future.wait_for(0s));
  EXPECT_EQ(outcome_now(future), Reason::none);
}

TEST(Future, IsUsedUpByGetAndOnDone) {
  const Rig rig(1, 10);
  std::array futures{rig.lane.run(nothing), rig.lane.run(throwing), rig.lane.run(Job()),
                     rig.lane.run(nothing)};
  futures[3].on_done([](Future<void>) {});
  for (Future<void>& future : futures) {
    if (future.valid()) {
      outcome(future);
    }
    EXPECT_FALSE(future.valid());
    EXPECT_EQ(future.admission().lane(), "db");
    EXPECT_THROW(future.get(), std::logic_error);
    EXPECT_THROW((void)future.ready(), std::logic_error);
  }
}

TEST(Future, AbandonedOrOverwrittenNeverBlocksAndItsTaskStillRuns) {
  const Rig rig(1, 10);
  std::atomic<int> ran = 0;
  rig.occupy();
  {
    Future<void> future = rig.lane.run(counting(ran));
    future = rig.lane.run(counting(ran));
  }
  rig.release();
  EXPECT_EQ(ran, 2);
}

TEST(Future, DestroysAResultThatNobodyTook) {
  const Rig rig(1, 10);
  const auto result = std::make_shared<int>();
  const auto task = [&] { return std::shared_ptr(result); };
  rig.lane.run(task).wait();
  rig.occupy();
  (void)rig.lane.run(task);
  rig.release();
  EXPECT_EQ(result.use_count(), 1);
}

TEST(Future, OutlivesItsExecutor) {
  Future<int> future = Rig(1, 10).lane.run(std::function<int()>([] { return 7; }));
  EXPECT_EQ(future.get(), 7);
}

/// Notes how a task ended and where its callback ran.
struct Delivery {
  void expect_of(Future<void> future) {
    future.on_done(std::function<void(Future<void>)>([this](Future<void> done) {
      thread = std::this_thread::get_id();
      reason = outcome_now(done);
      ++calls;
    }));
  }

  std::thread::id thread;
  Reason reason = Reason::none;
  std::atomic<int> calls = 0;
};

TEST(OnDone, RunsOnTheWorkerThatEndedTheTask) {
  const Rig rig(1, 10);
  Delivery delivery;
  std::thread::id worker;
  rig.occupy();
  delivery.expect_of(rig.lane.run(Job([&] {
    worker = std::this_thread::get_id();
    throw TaskError();
  })));
  rig.release();
  EXPECT_EQ(delivery.thread, worker);
  EXPECT_EQ(delivery.reason, Reason::threw);
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(OnDone, RunsAtOnceOnAReadyOrRefusedFuture) {
  const Rig rig(1, 10);
  Delivery delivery;
  Future<void> ready = rig.lane.run(nothing);
  ready.wait();
  delivery.expect_of(std::move(ready));
  EXPECT_EQ(delivery.calls, 1);
  delivery.expect_of(rig.lane.run(Job()));
  EXPECT_EQ(delivery.calls, 2);
  EXPECT_EQ(delivery.reason, Reason::empty_task);
  EXPECT_EQ(delivery.thread, std::this_thread::get_id());
}

TEST(OnDone, RunsOnTheCallerOfResetOrRequestStopAfterTheCapturesAreDestroyedThere) {
  Rig rig(1, 10);
  rig.occupy();
  for (const Reason way : {Reason::reset, Reason::cancelled}) {
    const std::stop_source source;
    Delivery delivery;
    std::thread::id destroyer;
    delivery.expect_of(rig.lane.run(holding(on_destruction([&] {
                                      destroyer = std::this_thread::get_id();
                                      EXPECT_EQ(delivery.calls, 0);
                                    })),
                                    {.stop = source.get_token()}));
    way == Reason::reset ? (void)rig.executor.reset() : (void)source.request_stop();
    EXPECT_EQ(delivery.reason, way);
    EXPECT_EQ(delivery.thread, std::this_thread::get_id());
    EXPECT_EQ(destroyer, std::this_thread::get_id());
  }
}

TEST(OnDone, RunsExactlyOnceWhenItRacesTheTask) {
  const Rig rig(2, 0);
  Delivery delivery;
  for (int round = 1; round <= 2000; ++round) {
    Future<void> future = rig.lane.run(nothing);
    spin_for(std::chrono::nanoseconds(round % 50 * 20));
    delivery.expect_of(std::move(future));
    rig.executor.drain();
    ASSERT_EQ(delivery.calls, round);
  }
}

TEST(OnDone, ACallbackThatThrowsIsReportedAndHarmsNothing) {
  const Rig rig(1, 10);
  const auto rude = [](Future<void>) { throw TaskError(); };
  rig.occupy();
  rig.lane.run(nothing).on_done(rude);
  EXPECT_NO_THROW(rig.lane.run(Job()).on_done(rude));
  rig.release();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 2, .refused = 1, .completed = 2}));
  EXPECT_EQ(rig.reported(), std::vector(2, Reason::threw));
  rig.finish();
}

TEST(OnDone, NoLockIsHeldAroundACallbackOrADestructor) {
  Rig rig(1, 10);
  std::atomic<int> calls = 0;
  const Job use_the_lane = [&] {
    rig.lane.set_limits({.queue_capacity = 10});
    const std::stop_source source;
    (void)rig.lane.post(nothing, {.stop = source.get_token()});
    source.request_stop();
    (void)rig.stats();
    ++calls;
  };
  const auto submit = [&](const TaskOptions& options) {
    rig.lane.run(holding(on_destruction(use_the_lane)), options).on_done([&](Future<void>) {
      use_the_lane();
    });
  };
  rig.occupy();
  submit({});
  rig.executor.reset();
  const std::stop_source source;
  submit({.stop = source.get_token()});
  source.request_stop();
  submit({.max_wait = 1ms});
  ASSERT_TRUE(eventually([&] { return calls == 6; }));
  submit({});
  rig.finish();
  EXPECT_EQ(calls, 8);
}

}  // namespace
}  // namespace bulkhead::test
