#include <gtest/gtest.h>

#include <unistd.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "support/process.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

bool blocks_signal(pid_t thread, int signal) {
  const auto mask = std::stoull(thread_status(thread, "SigBlk"), nullptr, 16);
  return (mask >> (signal - 1) & 1U) != 0;
}

/// While it lives, SIGUSR1 interrupts system calls and does nothing else.
class InterruptingSignal {
 public:
  InterruptingSignal() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGUSR1, &action, &previous_);
  }
  ~InterruptingSignal() { sigaction(SIGUSR1, &previous_, nullptr); }

 private:
  struct sigaction previous_ {};
};

TEST(Signals, NoHandlerIsInstalled) {
  const auto before = signal_handlers();
  const Rig rig({.shared_workers = 1});
  rig.lane.run(nothing, {.timeout = 1h}).get();
  EXPECT_EQ(signal_handlers(), before);
}

TEST(Signals, OnlyThreadsThatRunUserCodeHaveTheConstructingThreadsMask) {
  std::thread([] {
    sigset_t hang_up;
    sigemptyset(&hang_up);
    sigaddset(&hang_up, SIGHUP);
    pthread_sigmask(SIG_SETMASK, &hang_up, nullptr);
    const auto own_mask = [] { return thread_status(gettid(), "SigBlk"); };
    const std::string mask = own_mask();
    const NewThreads threads;
    const Rig rig(
        {.lanes = {{.name = "own"}, {.name = "borrower", .workers = 0}}, .shared_workers = 1});
    EXPECT_EQ(own_mask(), mask);
    EXPECT_EQ(rig.executor.lane("own").run(own_mask).get(), mask);
    EXPECT_EQ(rig.executor.lane("borrower").run(own_mask).get(), mask);

    Log<std::string> in_callback;
    rig.occupy();
    rig.lane.run(nothing, {.max_wait = a_moment}).on_done([&](Future<void>) {
      in_callback.add(own_mask());
    });
    EXPECT_TRUE(eventually([&] { return in_callback.entries() == std::vector{mask}; }));

    int timers = 0;
    for (const pid_t thread : threads.alive()) {
      if (thread_status(thread, "Name").ends_with("/timer")) {
        ++timers;
        EXPECT_TRUE(blocks_signal(thread, SIGTERM) && blocks_signal(thread, SIGRTMIN));
        EXPECT_FALSE(blocks_signal(thread, SIGSEGV));  // The host's crash handler must run.
      }
    }
    EXPECT_EQ(timers, 1);
  }).join();
}

TEST(Signals, ReachTheProgramsThatATaskStarts) {
  const Rig rig(1, 0);
  const Job start_programs = [] {
    Process sleeper({"sleep", "30"});
    sleeper.signal(SIGTERM);
    ASSERT_EQ(sleeper.wait().status, -SIGTERM);
    EXPECT_EQ(Process({"sh", "-c", "sleep 0.01 & wait"}).wait().status, 0);
  };
  rig.lane.run(start_programs).get();
}

TEST(Signals, EveryWaitSurvivesThem) {
  const InterruptingSignal handler;
  Rig rig(2, 0);
  const Future<void> first = rig.lane.run(rig.gate.task());
  const Future<void> second = rig.lane.run(rig.gate.task());
  const auto interrupt = [](BlockedCall& call) {
    EXPECT_TRUE(call.survives(SIGUSR1) && call.survives(SIGUSR1));
  };
  std::array waits{
      BlockedCall([&] { first.wait(); }), BlockedCall([&] { EXPECT_TRUE(second.wait_for(1h)); }),
      BlockedCall([&] { rig.executor.drain(); }),
      BlockedCall([&] { EXPECT_TRUE(rig.executor.drain_for(1h)); }), BlockedCall([&] {
        EXPECT_EQ(rig.lane.post(nothing, {.wait_for_room = 1h}).reason(), Reason::closed);
      })};
  std::ranges::for_each(waits, interrupt);
  BlockedCall ending([&] { EXPECT_TRUE(rig.executor.shutdown(1h).stuck.empty()); });
  interrupt(ending);
  rig.gate.open();
}

/// Made before anything of the library's and so destroyed after it, with work still queued.
struct OldestStatic {
  ~OldestStatic() {
    must(executor->post(Job([] { std::fputs("posted at exit; ", stderr); })));
    executor.reset();
    Executor().run(Job([] { std::fputs("made at exit", stderr); })).get();
  }

  std::optional<Executor> executor;
};

[[noreturn]] void exit_with_a_static_executor() {
  static OldestStatic holder;
  const Executor& executor = holder.executor.emplace(Options{.partitions = 1});
  executor.run(nothing, {.timeout = 1h}).get();
  must(executor.post(Job([] { std::fputs("posted in main; ", stderr); })));
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): its safety is under test.
}

[[noreturn]] void exit_with_a_busy_executor() {
  static const auto* const never_destroyed = new Executor();
  struct Forever {
    void operator()() const { (void)never_destroyed->post(*this, {.max_wait = 1h}); }
  };
  must(never_destroyed->post(Forever()));
  never_destroyed->run(nothing).get();
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): its safety is under test.
}

TEST(StaticDestruction, AStaticExecutorFinishesItsWorkAndTheLibraryStaysUsable) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_a_static_executor(), testing::ExitedWithCode(0),
              "posted in main; posted at exit; made at exit");
}

TEST(StaticDestruction, AProcessMayExitWhileAnExecutorIsStillBusy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_a_busy_executor(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace bulkhead::test
