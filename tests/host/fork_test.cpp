#include <bulkhead/completion_queue.hpp>

#include <gtest/gtest.h>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <cstdio>
#include <optional>
#include <stop_token>
#include <thread>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::test {
namespace {

class Fork : public testing::Test {
 protected:
  void SetUp() override {
    if (under_tsan || under_asan) {
      GTEST_SKIP()
          << "A sanitizer's own locks and threads do not survive the fork of a threaded process";
    }
  }

  /// Returns 0 in the child, which is killed if it hangs.
  static pid_t start_child() {
    static_cast<void>(std::fflush(stdout));
    const pid_t child = fork();
    if (child == 0) {
      alarm(patience.count());
    }
    return child;
  }

  static int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  static void expect_in_child(const Job& test) {
    const pid_t child = start_child();
    if (child == 0) {
      test();
      static_cast<void>(std::fflush(stdout));
      _exit(HasFailure() ? 1 : 0);
    }
    EXPECT_EQ(status_of(child), 0);
  }

  static void use_a_new_executor() {
    const Rig own(2, 5);
    own.occupy(1, {.weight = 2});
    EXPECT_EQ(outcome(own.lane.run(nothing, {.max_wait = 100us})), Reason::expired);
    own.finish();
    EXPECT_EQ(all_stats().size(), 1U);
  }

  static void expect_closed(Executor& executor) {
    const Lane lane = executor.lane(0);
    EXPECT_EQ(lane.post(nothing).reason(), Reason::closed);
    EXPECT_EQ(lane.post(nothing, {.wait_for_room = 1h}).reason(), Reason::closed);
    EXPECT_EQ(outcome(lane.run(nothing, {.timeout = 1h})), Reason::closed);
    EXPECT_EQ(lane.acquire().admission().reason(), Reason::closed);
    EXPECT_FALSE(lane.try_acquire());
    for (const Job& call : std::initializer_list<Job>{
             [&] { executor.drain(); }, [&] { executor.drain_for(1h); },
             [&] { (void)executor.stats(); }, [&] { lane.drain(); }, [&] { lane.pause(); },
             [&] { lane.resume(); }, [&] { lane.close(); }, [&] { lane.open(); },
             [&] { lane.set_limits({.max_concurrency = 1}); }, [&] { (void)lane.hot_keys(); }}) {
      EXPECT_EQ(reason_thrown_by(call), Reason::closed);
    }
    EXPECT_LE(executor.pending(), static_cast<std::size_t>(lane.queue_capacity()));
    EXPECT_EQ(executor.reset(), 0U);
    EXPECT_TRUE(executor.shutdown(1h).stuck.empty());
    executor.shutdown();
    executor.dispose();
  }
};

TEST_F(Fork, LeavesAnInheritedCompletionQueueToTheParent) {
  const Rig rig(1, 0);
  int calls = 0;
  std::optional<CompletionQueue> queue(std::in_place, CompletionQueueOptions{.grace = 1h});
  queue->deliver(rig.lane.run(rig.gate.task()), [&](Future<void> /*done*/) { ++calls; });
  queue->post([&] { ++calls; });
  expect_in_child([&] {
    queue.reset();
    EXPECT_EQ(calls, 0);
  });
  pollfd readable{.fd = queue->fd(), .events = POLLIN, .revents = 0};
  EXPECT_EQ(poll(&readable, 1, 0), 1);
  rig.release();
  queue.reset();
  EXPECT_EQ(calls, 2);
}

TEST_F(Fork, LetsTheChildTakeOverACompletionQueue) {
  std::optional<CompletionQueue> queue(std::in_place);
  expect_in_child([&] {
    const Rig own(1, 0);
    int result = 0;
    queue->deliver(own.lane.run([] { return 7; }), [&](Future<int> done) { result = done.get(); });
    queue.reset();
    EXPECT_EQ(result, 7);
  });
}

TEST_F(Fork, ClosesWhatTheChildInheritsAndTheParentGoesOn) {
  Rig rig(2, 5);
  const std::stop_source source;
  std::optional<Permit> permit = rig.lane.try_acquire({.timeout = 1h});
  Future<int> done = rig.lane.run([] { return 7; });
  done.wait();
  Future<void> running = rig.lane.run(rig.gate.task());
  Future<void> waiting = rig.lane.run(nothing, {.stop = source.get_token()});
  Future<void> called_back = rig.lane.run(nothing);
  Future<Permit> requested = rig.lane.acquire();
  ASSERT_TRUE(rig.gate.reached_by(1));
  std::optional<Executor> idle(std::in_place);

  expect_in_child([&] {
    source.request_stop();
    permit.reset();
    expect_closed(rig.executor);
    idle.reset();
    EXPECT_EQ(done.get(), 7);
    EXPECT_EQ(outcome(running), Reason::closed);
    EXPECT_TRUE(waiting.wait_for(1h));
    EXPECT_EQ(reason_thrown_by([&] { (void)requested.get(); }), Reason::closed);
    Reason told = Reason::none;
    called_back.on_done([&](Future<void> future) { told = outcome(future); });
    EXPECT_EQ(told, Reason::closed);
    use_a_new_executor();
    expect_in_child([&] { EXPECT_EQ(outcome(waiting), Reason::closed); });
  });

  permit.reset();
  requested.get().release();
  rig.finish();
  EXPECT_EQ(outcome(waiting), Reason::none);
}

TEST_F(Fork, NeedsNoLockOfAnExecutorThatWasBusy) {
  std::optional<Executor> busy(
      std::in_place,
      Options{.partitions = 1, .each = {.max_concurrency = 2}, .on_error = [](const Failure&) {}});
  const std::jthread user([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      (void)busy->post("key", nothing, {.weight = 2, .max_wait = 10us});
      busy->lane(0).resume();
      (void)busy->lane(0).hot_keys();
      (void)busy->stats();
    }
  });
  for (int round = 0; round < 20 && !HasFailure(); ++round) {
    expect_in_child([&] {
      expect_closed(*busy);
      busy.reset();
      use_a_new_executor();
    });
  }
}

// Workers take oneTBB's locks as they start and end.
TEST_F(Fork, InheritsNoLockFromWorkersThatComeAndGo) {
  const auto make_executors = [](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Executor executor({.partitions = 32});
    }
  };
  const std::array makers{std::jthread(make_executors), std::jthread(make_executors)};
  for (int round = 0; round < 150 && !HasFailure(); ++round) {
    expect_in_child([] { Executor({.partitions = 1}).run(nothing).get(); });
  }
}

TEST_F(Fork, FromATaskGivesAChildThatMayDestroyItsExecutorAndMakeAnother) {
  for (const int weight : {1, 2}) {
    std::optional<Executor> executor(std::in_place,
                                     Options{.partitions = 1, .each = {.max_concurrency = 2}});
    const Job forks = [&] {
      expect_in_child([&] {
        expect_closed(*executor);
        executor.reset();
        use_a_new_executor();
      });
    };
    executor->run(forks, {.weight = weight}).get();
  }
}

TEST_F(Fork, FromATaskGivesAChildThatExitsWhenTheTaskReturns) {
  const Rig rig(1, 1000);
  const pid_t parent = getpid();
  const Job only_in_parent = [parent] {
    if (getpid() != parent) {
      _exit(1);
    }
  };
  Log<pid_t> children;
  const Job forks = [&] { children.add(start_child()); };
  rig.lane.pause();
  must(rig.lane.post(forks));
  must(rig.lane.post(forks, {.timeout = 1h}));
  rig.lane.run(nothing).on_done([&](Future<void>) { forks(); });
  must(rig.lane.post(only_in_parent));
  rig.lane.resume();
  rig.lane.drain();
  ASSERT_EQ(children.size(), 3U);
  for (const pid_t child : children.entries()) {
    EXPECT_EQ(status_of(child), 0);
  }
}

}  // namespace
}  // namespace bulkhead::test
