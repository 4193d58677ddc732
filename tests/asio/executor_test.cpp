// A lane as an Asio executor.

#include <bulkhead/testing.hpp>

#include "fixture.hpp"

namespace bulkhead::test {
namespace {

using asio::executor_for;

static_assert(net::execution::is_executor<asio::LaneExecutor>::value);
static_assert(std::is_nothrow_copy_constructible_v<asio::LaneExecutor>);

// Waits for a timer some times, and counts each time that it is then on a lane.
net::awaitable<void> tick(int times, Clock::duration period,
                          std::shared_ptr<std::atomic<int>> ticks) {
  net::steady_timer timer(co_await net::this_coro::executor);
  for (int done = 0; done < times; ++done) {
    timer.expires_after(period);
    co_await timer.async_wait(net::use_awaitable);
    *ticks += this_task::lane() ? 1 : 0;
  }
}

// Hands `job` to the lane in six ways.
void hand_over_in_every_way(const Lane& lane, const Job& job) {
  const auto executor = executor_for(lane);
  const auto strand = net::make_strand(executor);
  net::post(executor, job);
  net::dispatch(executor, job);
  net::defer(executor, job);
  net::post(net::any_io_executor(executor), job);
  net::post(strand, job);
  net::dispatch(strand, job);
}

TEST_F(ASIO_SUITE, ExecutorsAreEqualIfTheirLanesAre) {
  const Rig other(1, 1);
  EXPECT_EQ(executor_for(rig.lane), executor_for(rig.executor.lane("db")));
  EXPECT_NE(executor_for(rig.lane), executor_for(other.lane));
  EXPECT_EQ(executor_for(rig.lane).lane(), rig.lane);
}

TEST_F(ASIO_SUITE, HandlersWaitInALaneThatIsFullPausedClosedAndReset) {
  rig.occupy();
  post_many(rig.lane, 3, nothing);
  rig.lane.pause();
  rig.lane.close();
  std::atomic<int> calls = 0;
  const auto ticks = std::make_shared<std::atomic<int>>();
  for (int round = 0; round < 100; ++round) {
    hand_over_in_every_way(rig.lane, [&] { calls += this_task::lane() == rig.lane ? 1 : 0; });
  }
  net::co_spawn(executor_for(rig.lane), tick(3, 1ms, ticks), net::detached);
  EXPECT_EQ(rig.executor.reset(), 3U);
  EXPECT_EQ(calls, 0);
  rig.lane.resume();
  rig.release();
  EXPECT_EQ(calls, 600);
  EXPECT_EQ(*ticks, 3);
  rig.lane.open();
  expect_exact_bound(rig.lane);
}

TEST_F(ASIO_SUITE, HandlersAndWhatTheyPostRunDuringAShutdown) {
  for (const bool disposes : {false, true}) {
    Rig ending(1, 0);
    ending.lane.pause();
    std::atomic<int> calls = 0;
    hand_over_in_every_way(ending.lane,
                           [&] { hand_over_in_every_way(ending.lane, counting(calls)); });
    if (disposes) {
      ending.executor.dispose();
    } else {
      ending.executor.shutdown();
    }
    EXPECT_EQ(calls, 36);
  }
}

TEST_F(ASIO_SUITE, TheLanesConcurrencyAndAStrandsOrderHold) {
  const Rig wide(3, 1);
  const auto executor = executor_for(wide.lane);
  for (int handler = 0; handler < 10; ++handler) {
    net::post(executor, wide.gate.task());
  }
  ASSERT_TRUE(wide.gate.reached_by(3));
  EXPECT_EQ(wide.lane.active(), 3U);
  EXPECT_EQ(wide.lane.pending(), 7U);

  wide.gate.open();
  const auto strand = net::make_strand(executor);
  int next = 0;
  for (int number = 0; number < 5000; ++number) {
    net::post(strand, Job([&next, number] { next += next == number ? 1 : 0; }));
  }
  wide.finish();
  EXPECT_EQ(next, 5000);
}

TEST_F(ASIO_SUITE, DispatchCallsAtOnceOnlyWhereASlotIsHeld) {
  ManualExecutor manual({.partitions = 2});
  const auto executor = executor_for(manual.lane(0));
  std::string order;
  const Job probe = [&] {
    net::post(executor, Job([&] { order += 'p'; }));
    net::dispatch(executor, Job([&] { order += 'd'; }));
    order += '.';
  };
  manual.lane(0).run(probe).on_done([&](Future<void> /*done*/) { probe(); });
  manual.drain();
  EXPECT_EQ(order, "d..ppd");
  order.clear();
  must(manual.lane(1).post(probe));
  manual.drain();
  EXPECT_EQ(order, ".pd");
}

TEST_F(ASIO_SUITE, AHandlerThatThrowsIsReportedAndItsStrandGoesOn) {
  const auto strand = net::make_strand(executor_for(rig.lane));
  std::atomic<int> calls = 0;
  net::post(strand, Job(throwing));
  net::post(strand, Job(counting(calls)));
  rig.finish();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(rig.reported(), std::vector{Reason::threw});
}

TEST_F(ASIO_SUITE, DrainWaitsForOutstandingWork) {
  auto guard = net::make_work_guard(executor_for(rig.lane));
  auto copy = guard;
  guard.reset();
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
  copy.reset();
  EXPECT_TRUE(rig.executor.drain_for(patience));

  // A timer of another context, whose handler is bound to the lane.
  net::steady_timer timer(io, 0s);
  bool is_on_lane = false;
  timer.async_wait(net::bind_executor(executor_for(rig.lane), [&](const auto& /*error*/) {
    is_on_lane = this_task::lane() == rig.lane;
  }));
  EXPECT_FALSE(rig.executor.drain_for(a_moment));
  io.run();
  rig.finish();
  EXPECT_TRUE(is_on_lane);
}

TEST_F(ASIO_SUITE, AnOperationCompletesOnALane) {
  const Rig other(1, 1);
  std::optional<Lane> where;
  start(nothing, executor_for(other.lane),
        [&](const std::exception_ptr& /*error*/) { where = this_task::lane(); });
  other.release();
  EXPECT_EQ(where, other.lane);
}

TEST_F(ASIO_SUITE, AJoinIsDeliveredWhenItsLastPartEnds) {
  std::size_t parts = 0;
  std::vector<Future<void>> futures;
  futures.push_back(rig.lane.run(rig.gate.task()));
  futures.push_back(rig.lane.run(nothing));
  asio::async_get(
      when_all(std::move(futures)),
      net::bind_executor(io, [&](const std::exception_ptr& /*error*/,
                                 const std::vector<Future<void>>& done) { parts = done.size(); }));
  EXPECT_EQ(io.poll(), 0U);
  rig.gate.open();
  io.run();
  EXPECT_EQ(parts, 2U);
}

TEST_F(ASIO_SUITE, TheExecutorsEndDestroysTheHandlersThatAreLeft) {
  const auto ticks = std::make_shared<std::atomic<int>>();
  const auto strand = net::make_strand(executor_for(rig.lane));
  net::co_spawn(strand, tick(1, 1h, ticks), net::detached);
  net::co_spawn(executor_for(rig.lane), tick(1, 1h, ticks), net::detached);
  rig.executor.shutdown();
  EXPECT_EQ(ticks.use_count(), 1);

  const Job late = [ticks] { ++*ticks; };
  net::post(executor_for(rig.lane), late);
  net::post(strand, Job([strand, ticks] { ++*ticks; }));
  EXPECT_EQ(ticks.use_count(), 2);
  EXPECT_EQ(*ticks, 0);
}

TEST_F(ASIO_SUITE, CoroutinesThatRaceTheExecutorsEndAreAllDestroyed) {
  const auto ticks = std::make_shared<std::atomic<int>>();
  for (int round = 0; round < 30; ++round) {
    const Rig ending(2, 0);
    const int before = *ticks;
    for (int coroutine = 0; coroutine < 4; ++coroutine) {
      net::co_spawn(net::make_strand(executor_for(ending.lane)), tick(20, 100us, ticks),
                    net::detached);
    }
    ASSERT_TRUE(eventually([&] { return *ticks > before; }));
  }
  EXPECT_EQ(ticks.use_count(), 1);
}

}  // namespace
}  // namespace bulkhead::test
