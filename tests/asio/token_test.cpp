// Completion tokens that have no executor of their own, or that need a timer.

#include "fixture.hpp"

#ifdef BULKHEAD_ASIO_HAS_TIMEOUTS
#ifdef BULKHEAD_BOOST_ASIO
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/deferred.hpp>
#else
#include <asio/as_tuple.hpp>
#include <asio/deferred.hpp>
#endif
#endif

namespace bulkhead::test {
namespace {

/// Gives its outcome to `result`, if it runs on neither a worker nor the thread that made it.
Handler tell_from_the_system_pool(std::future<Reason>& result) {
  const auto promise = std::make_shared<std::promise<Reason>>();
  result = promise->get_future();
  return [promise, maker = std::this_thread::get_id()](const std::exception_ptr& error) {
    EXPECT_NE(std::this_thread::get_id(), maker);
    EXPECT_FALSE(this_task::lane());
    promise->set_value(reason_in(error));
  };
}

TEST_F(ASIO_SUITE, ABareHandlerRunsOnTheSystemPool) {
  std::future<Reason> result;
  async_run(rig.lane, Job(throwing), tell_from_the_system_pool(result));
  EXPECT_EQ(result.get(), Reason::threw);
}

TEST_F(ASIO_SUITE, WorksWithDetached) {
  std::atomic<int> tasks_run = 0;
  async_run(rig.lane, counting(tasks_run), net::detached);
  rig.finish();
  EXPECT_EQ(tasks_run, 1);
}

#ifdef BULKHEAD_ASIO_HAS_TIMEOUTS

TEST_F(ASIO_SUITE, CancelAfterDropsAWaitingTask) {
  rig.occupy();
  async_run(rig.lane, Job(nothing), net::cancel_after(1ms, net::bind_executor(io, record())));
  async_run(rig.lane, Job(nothing), net::bind_executor(io, net::cancel_after(1ms, record())));
  async_run(rig.lane, Job(nothing), net::cancel_at(Clock::now(), net::bind_executor(io, record())));
  expect_outcomes(std::vector(3, Reason::cancelled));
}

TEST_F(ASIO_SUITE, CancelAfterWorksWithABareHandlerHoweverSoonItFires) {
  rig.occupy();
  for (int round = 0; round < scaled(400); ++round) {
    std::future<Reason> result;
    async_run(rig.lane, Job(nothing), net::cancel_after(0ms, tell_from_the_system_pool(result)));
    ASSERT_EQ(result.get(), Reason::cancelled);
  }
}

net::awaitable<void> await_with_timeouts(const Rig& rig, std::vector<Reason>& outcomes) {
  const Permit permit = co_await async_acquire(rig.lane, net::cancel_after(1h, net::use_awaitable));
  const auto [first] =
      co_await async_run(rig.lane, Job(nothing), net::as_tuple(net::cancel_after(1ms)));
  outcomes.push_back(reason_in(first));
  const auto deferred = async_run(rig.lane, Job(nothing), net::cancel_after(1ms, net::deferred));
  const auto [second] = co_await deferred(net::as_tuple(net::use_awaitable));
  outcomes.push_back(reason_in(second));
}

TEST_F(ASIO_SUITE, ACoroutineAwaitsWithCancelAfter) {
  net::co_spawn(io, await_with_timeouts(rig, outcomes), rethrow);
  expect_outcomes({Reason::cancelled, Reason::cancelled});
}

TEST_F(ASIO_SUITE, TheTimerOfCancelAfterEndsWithTheHandlersLoop) {
  rig.occupy();
  const auto handlers_alive = std::make_shared<int>();
  {
    net::io_context doomed;
    const Handler handler = [handlers_alive](const std::exception_ptr&) { ADD_FAILURE(); };
    async_run(rig.lane, Job(nothing), net::cancel_after(1h, net::bind_executor(doomed, handler)));
    async_run(rig.lane, Job(nothing), net::bind_executor(doomed, net::cancel_after(1h, handler)));
  }
  EXPECT_EQ(handlers_alive.use_count(), 1);
  rig.finish();
}

#endif

}  // namespace
}  // namespace bulkhead::test
