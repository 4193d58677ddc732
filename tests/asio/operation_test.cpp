#include "fixture.hpp"

namespace bulkhead::test {
namespace {

TEST_F(ASIO_SUITE, RunsTheTaskInItsLaneAndTheHandlerOnTheLoop) {
  Executor executor({.lanes = {{.name = "other"}, {.name = "pinned", .keys = {"42"}}}});
  std::string ran_in;
  async_run(
      executor, 42, [] { return std::make_unique<std::string>(this_task::lane()->name()); },
      net::bind_executor(io,
                         [&, loop = std::this_thread::get_id(), move_only = Permit()](
                             const std::exception_ptr& error, std::unique_ptr<std::string> name) {
                           rethrow(error);
                           EXPECT_EQ(std::this_thread::get_id(), loop);
                           ran_in = *name;
                         }));
  io.run();
  EXPECT_EQ(ran_in, "pinned");
}

TEST_F(ASIO_SUITE, KeepsTheLoopRunningUntilTheHandlerHasRun) {
  start(rig.gate.task());
  EXPECT_EQ(io.poll(), 0U);
  EXPECT_FALSE(io.stopped());
  rig.gate.open();
  expect_outcomes({Reason::none});
}

TEST_F(ASIO_SUITE, AFullLaneIsAnErrorThatComesAfterTheCallReturns) {
  fill(rig.lane, rig.gate);
  net::post(io, [&] {
    start(nothing);
    start(nothing, net::make_strand(io), record());
    EXPECT_TRUE(outcomes.empty());
  });
  expect_outcomes({Reason::queue_full, Reason::queue_full});
}

TEST_F(ASIO_SUITE, GivesTheHandlerEachKindOfFailureInOrder) {
  start(throwing);
  rig.lane.drain();
  rig.occupy();
  start(nothing, {.max_wait = 1ms});
  while (outcomes.size() < 2) {
    io.run_one();
  }
  io.restart();
  start(nothing);
  rig.executor.reset();
  start(nothing, {.weight = 2});
  expect_outcomes({Reason::threw, Reason::expired, Reason::reset, Reason::bad_weight});
  EXPECT_TRUE(rig.reported().empty());
}

TEST_F(ASIO_SUITE, ASubmissionThatThrowsLeavesTheLoopNoWork) {
  Rig broken({.context = {.capture = []() -> std::any { throw TaskError(); },
                          .restore = [](const std::any&) {}}});
  rig.lane = broken.lane;
  EXPECT_THROW(start(nothing), TaskError);
  expect_outcomes({});
}

TEST_F(ASIO_SUITE, TheSlotCancelsAWaitingTask) {
  rig.occupy();
  const std::stop_source own;
  start(nothing, {.stop = own.get_token()}, signal.slot());
  signal.emit(net::cancellation_type::total);
  EXPECT_EQ(rig.lane.pending(), 0U);
  EXPECT_TRUE(outcomes.empty());
  EXPECT_FALSE(own.stop_requested());
  expect_outcomes({Reason::cancelled});
}

TEST_F(ASIO_SUITE, TheCallersOwnTokenWorksBesideTheSlot) {
  rig.occupy();
  std::stop_source own;
  start(nothing, {.stop = own.get_token()}, signal.slot());
  own.request_stop();
  start(nothing, {.stop = own.get_token()}, signal.slot());
  expect_outcomes({Reason::cancelled, Reason::cancelled});
  signal.emit(net::cancellation_type::terminal);  // Too late, and harmless.
}

TEST_F(ASIO_SUITE, TheSlotAsksARunningTaskToStop) {
  struct Answer {
    explicit Answer(bool value) : stopped(value) {}
    bool stopped;
  };
  std::optional<Answer> answer;
  async_run(
      rig.lane,
      [wait = rig.gate.task()](const std::stop_token& token) {
        wait();
        return Answer(token.stop_requested());
      },
      net::bind_cancellation_slot(
          signal.slot(), net::bind_executor(io, [&](const std::exception_ptr& /*error*/,
                                                    std::optional<Answer> got) { answer = got; })));
  ASSERT_TRUE(rig.gate.reached_by(1));
  signal.emit(net::cancellation_type::terminal);
  rig.gate.open();
  io.run();
  EXPECT_TRUE(answer && answer->stopped);
}

TEST_F(ASIO_SUITE, WorksWithUseFuture) {
  int target = 0;
  auto reference = async_run(
      rig.lane, [&]() -> int& { return target; }, net::use_future);
  EXPECT_EQ(&reference.get()->get(), &target);
}

net::awaitable<void> await_tasks_and_permits(const Rig& rig, std::vector<Reason>& outcomes) {
  const std::string long_key(100, 'k');
  Executor pinned({.lanes = {{.name = "pinned", .keys = {long_key}}}});
  auto lazy = async_run(
      pinned, std::string(long_key), [] { return 7; }, net::use_awaitable);
  EXPECT_EQ(pinned.stats().lanes[0].accepted, 0U);
  const int seven = co_await std::move(lazy);
  EXPECT_EQ(seven, 7);

  auto acquire = async_acquire(rig.executor.lane("db"), net::use_awaitable);
  const Permit permit = co_await std::move(acquire);
  EXPECT_EQ(rig.lane.active(), 1U);
  const TaskOptions briefly{.max_wait = 1ms};
  try {
    const Permit second = co_await async_acquire(rig.lane, briefly, net::use_awaitable);
  } catch (const Error& error) {
    outcomes.push_back(error.reason());
  }
}

TEST_F(ASIO_SUITE, ACoroutineAwaitsTasksAndPermitsWithArgumentsThatHaveGone) {
  net::co_spawn(io, await_tasks_and_permits(rig, outcomes), rethrow);
  expect_outcomes({Reason::expired});
}

TEST_F(ASIO_SUITE, AHandlerThatThrowsLosesNoOther) {
  start(nothing, io.get_executor(), [](const std::exception_ptr&) { throw TaskError(); });
  start(nothing);
  start(nothing);
  rig.lane.drain();
  EXPECT_THROW(io.run(), TaskError);
  expect_outcomes({Reason::none, Reason::none});
}

TEST_F(ASIO_SUITE, AHandlerThatBlocksLeavesTheRestToOtherThreads) {
  std::atomic<bool> second_ran = false;
  start(nothing, io.get_executor(), [&](const std::exception_ptr&) {
    EXPECT_TRUE(eventually([&] { return second_ran.load(); }));
  });
  start(nothing, io.get_executor(), [&](const std::exception_ptr&) { second_ran = true; });
  rig.lane.drain();
  race(2, [&](int) { io.run(); });
  EXPECT_TRUE(second_ran);
}

TEST_F(ASIO_SUITE, EveryHandlerRunsOnceOnALoopOfSeveralThreads) {
  const int rounds = scaled(2000);
  const auto strand = net::make_strand(io);
  std::array<int, 8> counts{};  // More chains than the lane has room for, so some are refused.
  std::function<void(std::size_t)> go_round = [&](std::size_t chain) {
    const bool in_strand = chain % 2 == 0;
    start(nothing, in_strand ? net::any_io_executor(strand) : io.get_executor(),
          [&, chain, in_strand](const std::exception_ptr&) {
            EXPECT_TRUE(!in_strand || strand.running_in_this_thread());
            if (++counts[chain] < rounds) {
              go_round(chain);
            }
          });
  };
  for (std::size_t chain = 0; chain < counts.size(); ++chain) {
    go_round(chain);
  }
  race(3, [&](int) { io.run(); });
  EXPECT_EQ(std::ranges::count(counts, rounds), std::ssize(counts));
  rig.finish();
}

TEST_F(ASIO_SUITE, DestroyingTheLoopDestroysTheHandlersOfFinishedAndWaitingTasks) {
  const auto handlers_alive = std::make_shared<int>();
  std::atomic<int> tasks_run = 0;
  {
    net::io_context doomed;
    const auto start_two = [&] {
      const Handler handler = [handlers_alive](const std::exception_ptr&) { ADD_FAILURE(); };
      start(counting(tasks_run), doomed.get_executor(), handler);
      start(counting(tasks_run), net::make_strand(doomed), handler);
    };
    start_two();
    rig.lane.drain();
    rig.occupy();
    start_two();
  }
  EXPECT_EQ(handlers_alive.use_count(), 1);
  rig.finish();
  EXPECT_EQ(tasks_run, 4);
}

// A handler that never runs, and calls `farewell` when its executor destroys it.
Job on_destruction(const Job& farewell) {
  return [last_words = std::shared_ptr<void>(nullptr, [farewell](void*) { farewell(); })] {};
}

// A waiting handler refers to its strand, and may still be posted to it.
template <class MakeStrand>
void expect_handlers_to_end_before(const Rig& rig, MakeStrand make_strand) {
  rig.occupy();
  const auto handlers_alive = std::make_shared<int>();
  long alive_at_strands_end = 0;
  {
    net::io_context doomed;
    const auto start_on = [&](const auto& where) {
      const Handler handler = [handlers_alive](const std::exception_ptr&) { ADD_FAILURE(); };
      async_run(rig.lane, Job(nothing), net::bind_executor(where, handler));
    };
    start_on(net::any_io_executor(doomed.get_executor()));
    const auto strand = make_strand(doomed);
    start_on(strand);
    net::post(strand, on_destruction([&] { alive_at_strands_end = handlers_alive.use_count(); }));
  }
  ASSERT_EQ(alive_at_strands_end, 1);
  rig.finish();
}

TEST_F(ASIO_SUITE, HandlersEndBeforeAStrandThatWasMadeAfterTheFirst) {
  expect_handlers_to_end_before(rig, [](net::io_context& loop) { return net::make_strand(loop); });
}

TEST_F(ASIO_SUITE, HandlersEndBeforeAStrandWhoseTypeIsErased) {
  expect_handlers_to_end_before(
      rig, [](net::io_context& loop) { return net::any_io_executor(net::make_strand(loop)); });
}

TEST_F(ASIO_SUITE, HandlersEndBeforeAStrandOfTheOlderKind) {
  expect_handlers_to_end_before(
      rig, [](net::io_context& loop) { return net::io_context::strand(loop); });
}

TEST_F(ASIO_SUITE, AnOperationStartedWhileTheLoopIsDestroyedLosesOnlyItsHandler) {
  const auto handlers_alive = std::make_shared<int>();
  std::atomic<int> tasks_run = 0;
  rig.occupy();
  for (const bool is_loops_first : {false, true}) {
    net::io_context doomed;
    const Job start_one = [&, loop = doomed.get_executor()] {
      start(counting(tasks_run), loop,
            [handlers_alive](const std::exception_ptr&) { ADD_FAILURE(); });
    };
    if (!is_loops_first) {
      start_one();
    }
    net::post(doomed, on_destruction(start_one));
  }
  ASSERT_EQ(handlers_alive.use_count(), 1);
  rig.finish();
  EXPECT_EQ(tasks_run, 3);
}

TEST_F(ASIO_SUITE, TheLoopMayBeDestroyedJustAsTasksEnd) {
  const auto handlers_alive = std::make_shared<int>();
  const Handler handler = [handlers_alive](const std::exception_ptr&) {};
  for (int round = 0; round < scaled(4000); ++round) {
    net::io_context brief;
    start(nothing, brief.get_executor(), handler);
    start(nothing, net::make_strand(brief), handler);
    if (round % 2 == 0) {
      brief.run();
    }
  }
  EXPECT_EQ(handlers_alive.use_count(), 2);
  rig.finish();
}

}  // namespace
}  // namespace bulkhead::test
