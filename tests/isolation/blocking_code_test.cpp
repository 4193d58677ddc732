// However one lane's user code blocks, and on whichever thread, another lane is served.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <thread>
#include <vector>

#include "executor/captures.hpp"
#include "support/rig.hpp"
#include "user_code.hpp"

namespace bulkhead::test {
namespace {

enum class UserCode : std::uint8_t { callback, coroutine, on_error, abandoned_future, destructor };

/// Two lanes of one slot. The user code of `noisy` blocks until the end of the test.
class Neighbours {
 public:
  /// More than there are shared workers or callback threads.
  static constexpr int blockers = 4;

  explicit Neighbours(int own_workers)
      : executor({.lanes = {{.name = "noisy", .workers = own_workers},
                            {.name = "quiet", .workers = own_workers}},
                  .shared_workers = own_workers == 0 ? 2 : 0,
                  .on_error = [this](const Failure& failure) {
                    failure.lane == "noisy" ? block() : quiet_failures_.add(failure.reason);
                  }}) {
    blocked_ = gate.task();
  }

  /// Submits tasks to `noisy`, whose `code` blocks when they end.
  void submit_blockers(UserCode code, const Job& body, const TaskOptions& options = {}) {
    for (int submitted = 0; submitted < blockers; submitted += ran_inline_ ? 0 : 1) {
      ran_inline_ = false;
      submit(code, body, options);
    }
  }

  /// The test's own thread does not block. It gets here if a task ends while it is being submitted.
  void block() {
    if (std::this_thread::get_id() == test_thread_) {
      ran_inline_ = true;
    } else {
      blocked_();
    }
  }

  [[nodiscard]] Job blocker() {
    return [this] { block(); };
  }

  void from_a_quiet_task(const Job& call) const {
    EXPECT_EQ(outcome(quiet.run(call)), Reason::none);
  }

  /// Once `noisy` blocks, takes tasks of `quiet` through every kind of thread.
  void expect_quiet_is_served() {
    ASSERT_TRUE(gate.reached_by(1));
    EXPECT_EQ(outcome(quiet.run(nothing)), Reason::none);

    const Gate body;
    const Gate notices;
    notices.open();
    quiet.pause();
    quiet.run(watching_its_token(body, notices.task()), {.timeout = 1ms})
        .on_done(calling(notices.task()));
    quiet.resume();
    EXPECT_TRUE(notices.reached_by(2)) << "the token was not stopped, or the callback did not run";

    EXPECT_EQ(outcome(quiet.run(nothing, {.max_wait = 1ms})), Reason::expired);
    must(quiet.post(nothing, {.max_wait = 1ms}));
    EXPECT_TRUE(eventually([&] { return quiet_failures_.size() == 1; }));
    body.open();
    quiet.drain();
  }

  /// Makes `call` on another thread. It must drop a task of `quiet`, while `noisy` blocks.
  void expect_quiet_learns_of(const Job& call, Reason reason) {
    const Gate notices;
    notices.open();
    quiet.pause();
    Future<void> awaited = quiet.run(nothing);
    quiet.run(nothing).on_done(calling(notices.task()));
    const std::jthread caller(call);
    EXPECT_TRUE(gate.reached_by(1));
    EXPECT_TRUE(notices.reached_by(1));
    EXPECT_EQ(reason_thrown_by([&] { awaited.get(); }), reason);
    gate.open();
  }

 private:
  void submit(UserCode code, const Job& body, const TaskOptions& options) {
    switch (code) {
      case UserCode::callback:
        return noisy.run(body, options).on_done(calling(blocker()));
      case UserCode::coroutine:
        return coroutines_.push_back(resuming_with(noisy.run(body, options), blocker()));
      case UserCode::on_error:
        return must(noisy.post(body, options));
      case UserCode::abandoned_future:
        return must(noisy.run(body, options).admission());
      case UserCode::destructor:
        return must(
            noisy.post(Job([body, capture = on_destruction(blocker())] { body(); }), options));
    }
  }

  const std::thread::id test_thread_ = std::this_thread::get_id();
  bool ran_inline_ = false;
  Log<Reason> quiet_failures_;
  std::vector<Coroutine> coroutines_;
  Job blocked_;  // It outlives the gate, as the executor does.

 public:
  Executor executor;
  const Lane noisy = executor.lane("noisy");
  const Lane quiet = executor.lane("quiet");
  const Gate gate;
};

void with_own_and_shared_workers(const std::function<void(Neighbours&)>& test) {
  for (const int own_workers : {1, 0}) {
    SCOPED_TRACE(std::to_string(own_workers) + " own workers");
    Neighbours lanes(own_workers);
    test(lanes);
  }
}

/// Runs `test` for each kind of user code, with `noisy` paused.
void for_each_user_code(const std::function<void(Neighbours&, UserCode)>& test) {
  for (const UserCode code : {UserCode::callback, UserCode::coroutine, UserCode::on_error,
                              UserCode::abandoned_future, UserCode::destructor}) {
    SCOPED_TRACE("UserCode " + std::to_string(static_cast<int>(code)));
    with_own_and_shared_workers([&](Neighbours& lanes) {
      lanes.noisy.pause();
      test(lanes, code);
    });
  }
}

void expect_gauge_shows_it(const Neighbours& lanes) {
  EXPECT_TRUE(eventually([&] { return lanes.executor.stats().lanes[0].oldest_running > 0ns; }));
}

TEST(BlockingCode, AfterATaskKeepsOneWorkerAndShowsInTheGauge) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    lanes.submit_blockers(code, throwing);
    lanes.noisy.resume();
    lanes.expect_quiet_is_served();
    EXPECT_EQ(lanes.gate.arrivals(), 1);
    expect_gauge_shows_it(lanes);
  });
}

TEST(BlockingCode, AfterAnExpiryDelaysNoOtherLaneAndShowsInTheGauge) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    lanes.submit_blockers(code, nothing, {.max_wait = 1ms});
    lanes.expect_quiet_is_served();
    EXPECT_LE(lanes.gate.arrivals(), 2);
    expect_gauge_shows_it(lanes);
  });
}

TEST(BlockingCode, AfterATimeoutDelaysNoOtherLane) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    const Job overruns = [&executor = lanes.executor] {
      EXPECT_TRUE(eventually([&] { return executor.stats().lanes[0].overrunning > 0; }));
    };
    lanes.submit_blockers(code, overruns, {.timeout = 1ms});
    lanes.noisy.resume();
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingCode, DoesNotKeepAnotherLanesTaskThatCancels) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    const std::stop_source source;
    lanes.submit_blockers(code, nothing, {.stop = source.get_token()});
    lanes.from_a_quiet_task([&] { source.request_stop(); });
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingCode, DoesNotKeepAnotherLanesTaskThatResets) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    lanes.submit_blockers(code, nothing);
    lanes.from_a_quiet_task([&] { lanes.executor.reset(); });
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingCode, InAResetDelaysNoOtherLanesFutureOrCallback) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    lanes.submit_blockers(code, nothing);
    lanes.expect_quiet_learns_of([&] { lanes.executor.reset(); }, Reason::reset);
  });
}

TEST(BlockingCode, InADisposalDelaysNoOtherLanesFutureOrCallback) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    lanes.submit_blockers(code, nothing);
    lanes.expect_quiet_learns_of([&] { lanes.executor.dispose(); }, Reason::closed);
  });
}

TEST(BlockingCode, AtTheEndOfAGraceKeepsNeitherTheCallerNorAnotherLane) {
  for_each_user_code([](Neighbours& lanes, UserCode code) {
    const Gate bodies;
    lanes.noisy.resume();
    must(lanes.noisy.post(bodies.task()));
    must(lanes.quiet.post(bodies.task()));
    ASSERT_TRUE(bodies.reached_by(2));
    lanes.submit_blockers(code, nothing);
    Future<void> awaited = lanes.quiet.run(nothing);
    std::jthread([&] { EXPECT_EQ(lanes.executor.shutdown(0s).stuck.size(), 2U); }).join();
    EXPECT_TRUE(lanes.gate.reached_by(1));
    EXPECT_EQ(outcome(awaited), Reason::closed);
  });
}

TEST(BlockingStopCallback, AfterATimeoutDelaysNoOtherLane) {
  with_own_and_shared_workers([](Neighbours& lanes) {
    const Gate body;
    must(lanes.noisy.post(watching_its_token(body, lanes.blocker()), {.timeout = 5ms}));
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingStopCallback, DoesNotKeepAnotherLanesTaskThatCancels) {
  with_own_and_shared_workers([](Neighbours& lanes) {
    const Gate body;
    const std::stop_source source;
    must(lanes.noisy.post(watching_its_token(body, lanes.blocker()), {.stop = source.get_token()}));
    ASSERT_TRUE(body.reached_by(1));
    lanes.from_a_quiet_task([&] { source.request_stop(); });
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingStopCallback, InADisposalOrAfterAGraceDelaysNoOtherLanesToken) {
  for (const bool disposes : {false, true}) {
    with_own_and_shared_workers([&](Neighbours& lanes) {
      const Gate bodies;
      must(lanes.noisy.post(watching_its_token(bodies, lanes.blocker())));
      must(lanes.quiet.post(watching_its_token(bodies, lanes.blocker())));
      ASSERT_TRUE(bodies.reached_by(2));
      const std::jthread caller(
          [&] { disposes ? lanes.executor.dispose() : (void)lanes.executor.shutdown(0s); });
      EXPECT_TRUE(lanes.gate.reached_by(2));
      lanes.gate.open();
      bodies.open();
    });
  }
}

/// Queues permits whose callbacks release them and then block.
void queue_blocking_permits(Neighbours& lanes) {
  for (int permit = 0; permit < Neighbours::blockers; ++permit) {
    lanes.noisy.acquire().on_done([&lanes](Future<Permit> granted) {
      granted.get().release();
      lanes.block();
    });
  }
}

TEST(BlockingPermitCallback, DoesNotKeepAnotherLanesTaskThatReleases) {
  with_own_and_shared_workers([](Neighbours& lanes) {
    Permit held = lanes.noisy.acquire().get();
    queue_blocking_permits(lanes);
    lanes.from_a_quiet_task([&] { held.release(); });
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingPermitCallback, DoesNotKeepAnotherLanesTaskThatResumes) {
  with_own_and_shared_workers([](Neighbours& lanes) {
    lanes.noisy.pause();
    queue_blocking_permits(lanes);
    lanes.from_a_quiet_task([&] { lanes.noisy.resume(); });
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingPermitCallback, AfterATaskDelaysNoOtherLane) {
  with_own_and_shared_workers([](Neighbours& lanes) {
    const Gate body;
    must(lanes.noisy.post(body.task()));
    queue_blocking_permits(lanes);
    body.open();
    lanes.expect_quiet_is_served();
  });
}

TEST(BlockingPermitCallback, DelaysNoWaiterForAnotherLanesPermitThatItReleased) {
  for (const bool has_callback : {false, true}) {
    with_own_and_shared_workers([&](Neighbours& lanes) {
      Permit in_noisy = lanes.noisy.acquire().get();
      Permit in_quiet = lanes.quiet.acquire().get();
      std::atomic<bool> was_granted = false;
      Future<Permit> waiter = lanes.quiet.acquire();
      if (has_callback) {
        waiter.on_done([&](Future<Permit> /*granted*/) { was_granted = true; });
      }
      lanes.noisy.acquire().on_done([&](Future<Permit> /*granted*/) {
        in_quiet.release();
        lanes.block();
      });
      std::jthread releaser([&] { in_noisy.release(); });
      EXPECT_TRUE(has_callback ? eventually([&] { return was_granted.load(); })
                               : waiter.wait_for(patience));
      lanes.gate.open();
    });
  }
}

}  // namespace
}  // namespace bulkhead::test
