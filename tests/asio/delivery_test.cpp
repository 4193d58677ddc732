// Which threads call Asio, and the kinds of context that a handler can belong to.

#include "fixture.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <numeric>

#include "completion_queue/stalled_sender.hpp"

namespace bulkhead::test {
namespace {

/// An executor with no context. It runs functions on `inner`, and counts the calls from workers.
struct SpyExecutor {
  struct Calls {
    std::atomic<int> from_workers = 0;
    std::atomic<int> returned = 0;
  };

  template <class F>
  void execute(F fn) const {
    calls->from_workers += this_task::lane() ? 1 : 0;
    net::post(inner, std::move(fn));
    ++calls->returned;
  }
  static constexpr auto query(net::execution::blocking_t /*property*/) noexcept {
    return net::execution::blocking.never;
  }
  bool operator==(const SpyExecutor&) const noexcept = default;

  net::io_context::executor_type inner;
  Calls* calls;
};

TEST_F(ASIO_SUITE, AWorkerNeverCallsTheHandlersExecutor) {
  SpyExecutor::Calls calls;
  const SpyExecutor spy{io.get_executor(), &calls};
  async_run(rig.lane, Job(rig.gate.task()), net::bind_executor(spy, record()));
  rig.gate.open();
  const auto work = net::make_work_guard(io);
  io.run_one();
  EXPECT_EQ(outcomes, std::vector{Reason::none});
  EXPECT_EQ(calls.from_workers, 0);
  // The system pool may still be inside its post, which `io` must outlive.
  EXPECT_TRUE(eventually([&] { return calls.returned == 1; }));
}

TEST_F(ASIO_SUITE, AStalledBackgroundWorkerHoldsUpNeitherTheLoopNorItsEnd) {
  const Executor other({.lanes = {{.name = "bulk", .cpu = CpuClass::background}}});
  for (const bool in_strand : {false, true}) {
    const StalledSender stalled;
    net::io_context loop;
    const net::any_io_executor where =
        in_strand ? net::any_io_executor(net::make_strand(loop)) : loop.get_executor();
    async_run(other.lane("bulk"), stalled.task(), net::bind_executor(where, record()));
    ASSERT_TRUE(stalled.stalls());
    start(nothing, where, record());
    loop.run();
  }
  expect_outcomes(std::vector(4, Reason::none));
}

TEST_F(ASIO_SUITE, AStrandGetsTheResultsOfOneWorkerInOrder) {
  std::vector<int> expected(static_cast<std::size_t>(scaled(4000)));
  std::iota(expected.begin(), expected.end(), 0);
  const Rig deep(1, 8000);
  const net::any_io_executor strand = net::make_strand(io);
  std::vector<int> order;
  const auto start_all = [&] {
    for (const int index : expected) {
      const Handler note = [&order, index](const std::exception_ptr&) { order.push_back(index); };
      const Handler ignore = [](const std::exception_ptr&) {};
      async_run(deep.lane, Job(nothing), net::bind_executor(strand, note));
      async_run(deep.lane, Job(nothing),
                net::bind_executor(net::any_io_executor(io.get_executor()), ignore));
    }
  };
  net::post(io, start_all);
  race(3, [&](int) { io.run(); });
  EXPECT_EQ(order, expected);
}

TEST_F(ASIO_SUITE, TwoThreadsMayStartAContextsFirstOperationsAtOnce) {
  const int rounds = scaled(200);
  for (int round = 0; round < rounds; ++round) {
    net::io_context fresh;
    race(2, [&](int) { start(nothing, fresh.get_executor(), record()); });
    fresh.run();
  }
  EXPECT_EQ(std::ssize(outcomes), 2 * rounds);
}

TEST_F(ASIO_SUITE, AContextThatNoThreadRunsStillPostsToItsExecutor) {
  struct WithContext : SpyExecutor {
    using SpyExecutor::query;
    [[nodiscard]] net::execution_context& query(net::execution::context_t /*property*/) const {
      return *context;
    }
    bool operator==(const WithContext&) const noexcept = default;
    net::execution_context* context;
  };
  struct Context : net::execution_context {};

  SpyExecutor::Calls calls;
  const auto work = net::make_work_guard(io);
  Context context;
  const WithContext executor{{io.get_executor(), &calls}, &context};
  async_run(rig.lane, Job(nothing), net::bind_executor(executor, record()));
  io.run_one();
  EXPECT_EQ(outcomes, std::vector{Reason::none});
}

TEST_F(ASIO_SUITE, AThreadPoolIsJoinedOnlyAfterTheHandler) {
  net::thread_pool pool(2);
  start(rig.gate.task(), pool.get_executor(), record());
  BlockedCall joining([&] { pool.join(); });
  rig.gate.open();
  joining.join();
  expect_outcomes({Reason::none});
}

TEST_F(ASIO_SUITE, AFailureThatTheLoopDidNotLiveToSeeGoesToOnError) {
  {
    net::io_context doomed;
    start(throwing, doomed.get_executor(), record());
    rig.lane.drain();
    rig.occupy();
    start(throwing, doomed.get_executor(), record());
  }
  expect_outcomes({});
  EXPECT_EQ(rig.reported(), std::vector(2, Reason::threw));
}

TEST_F(ASIO_SUITE, AForkedChildTakesNoWakeUpFromItsParent) {
  if (under_tsan || under_asan) {
    GTEST_SKIP() << "a sanitizer may hold its own locks across a fork";
  }
  start(nothing);
  rig.lane.drain();
  io.notify_fork(net::execution_context::fork_prepare);
  const pid_t child = fork();
  if (child == 0) {
    io.notify_fork(net::execution_context::fork_child);
    io.poll();
    _exit(0);
  }
  io.notify_fork(net::execution_context::fork_parent);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  io.poll();
  EXPECT_EQ(outcomes, std::vector{Reason::none});
}

}  // namespace
}  // namespace bulkhead::test
