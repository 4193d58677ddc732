#include <bulkhead/completion_queue.hpp>

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "completion_queue/stalled_sender.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

// The queue's memory comes from this form of `new`. A sanitizer's runtime has its own.
namespace {
std::atomic<int> queue_allocations = 0;
std::atomic<bool> out_of_memory = false;
}  // namespace

#if !BULKHEAD_TEST_TSAN && !BULKHEAD_TEST_ASAN
// NOLINTNEXTLINE(misc-new-delete-overloads, cert-dcl54-cpp): the ordinary `delete` frees it.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++queue_allocations;
  return out_of_memory ? nullptr : ::operator new(size);
}
#endif

namespace bulkhead::test {
namespace {

class Completions : public testing::Test {
 protected:
  [[nodiscard]] bool readable() const {
    pollfd watched{.fd = queue->fd(), .events = POLLIN, .revents = 0};
    return poll(&watched, 1, 0) == 1;
  }

  void deliver(const Job& job, const TaskOptions& options = {}) {
    queue->deliver(rig.lane.run(job, options), [this](Future<void> done) {
      outcomes.insert(outcome_now(done));
      ran_on.insert(std::this_thread::get_id());
    });
  }

  void remake(Duration grace) {
    queue.emplace(CompletionQueueOptions{
        .grace = grace,
        .on_error = [this](const Failure& failure) { errors.push_back(failure.exception); }});
  }

  std::vector<std::exception_ptr> errors;
  std::multiset<Reason> outcomes;
  std::set<std::thread::id> ran_on;
  std::optional<CompletionQueue> queue{std::in_place};
  Rig rig{1, 2};
};

TEST_F(Completions, EveryOutcomeReachesTheLoopsThread) {
  std::stop_source cancel;
  rig.occupy();
  deliver(nothing);
  deliver(nothing, {.stop = cancel.get_token()});
  EXPECT_FALSE(readable());
  deliver(nothing);
  cancel.request_stop();
  deliver(throwing);
  rig.release();
  EXPECT_TRUE(outcomes.empty());
  EXPECT_EQ(queue->outstanding(), 4U);

  EXPECT_TRUE(readable());
  EXPECT_EQ(queue->run_ready(), 4U);
  EXPECT_EQ(outcomes,
            (std::multiset{Reason::none, Reason::queue_full, Reason::cancelled, Reason::threw}));
  EXPECT_EQ(ran_on, std::set{std::this_thread::get_id()});
  EXPECT_FALSE(readable());
  EXPECT_EQ(queue->outstanding(), 0U);
  EXPECT_EQ(queue->run_ready(), 0U);
}

TEST_F(Completions, ManyCostOneWakeUp) {
  for (int posted = 0; posted < 1000; ++posted) {
    queue->post(nothing);
  }
  std::uint64_t writes = 0;
  ASSERT_EQ(read(queue->fd(), &writes, sizeof writes), 8);
  EXPECT_EQ(writes, 1U);
  EXPECT_EQ(queue->run_ready(), 1000U);
}

TEST_F(Completions, OneThatPostsAnotherCannotKeepTheLoopForEver) {
  int runs = 0;
  const Job again = [&, &same = *queue] {
    if (++runs < 3) {
      same.post(again);
    }
  };
  queue->post(again);
  EXPECT_EQ(queue->run_ready(), 1U);
  EXPECT_TRUE(readable());
  queue.reset();
  EXPECT_EQ(runs, 3);
}

TEST_F(Completions, OneThatThrowsLosesNoOther) {
  remake(patience);
  for (int posted = 0; posted < 3; ++posted) {
    queue->post(throwing);
  }
  for (std::size_t left = 3; left > 1; --left) {
    EXPECT_EQ(queue->outstanding(), left);
    EXPECT_THROW(queue->run_ready(), TaskError);
    EXPECT_TRUE(readable());
  }
  deliver(nothing);
  queue.reset();
  EXPECT_EQ(outcomes, std::multiset{Reason::none});
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_THROW(std::rethrow_exception(errors[0]), TaskError);
}

TEST_F(Completions, ByDefaultTheDestructorWritesWhatOneThrowsToStderr) {
  queue->post([] { throw std::runtime_error("no such row"); });
  testing::internal::CaptureStderr();
  queue.reset();
  EXPECT_NE(testing::internal::GetCapturedStderr().find("no such row"), std::string::npos);
}

TEST_F(Completions, TheDestructorGivesUpOnAHungTaskAndSaysSo) {
  remake(1ms);
  const auto callbacks_alive = std::make_shared<int>();
  const Job hangs_then_throws = [wait = rig.gate.task()] {
    wait();
    throwing();
  };
  queue->deliver(rig.lane.run(hangs_then_throws),
                 [callbacks_alive](Future<void>) { ADD_FAILURE(); });
  queue.reset();
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_EQ(reason_thrown_by([&] { std::rethrow_exception(errors[0]); }), Reason::timed_out);

  rig.finish();
  EXPECT_EQ(callbacks_alive.use_count(), 1);
  EXPECT_EQ(rig.reported(), std::vector{Reason::threw});
}

TEST_F(Completions, TheDestructorGivesUpOnOneThatAlwaysPostsAnother) {
  remake(1ms);
  const Job again = [&, &same = *queue] { same.post(again); };
  queue->post(again);
  queue.reset();
  EXPECT_EQ(errors.size(), 1U);
}

TEST_F(Completions, PermitsGrantedAfterTheDestructorAreReleased) {
  remake(0ms);
  std::optional<Permit> held = rig.lane.try_acquire();
  for (int waiting = 0; waiting < 2; ++waiting) {
    queue->deliver(rig.lane.acquire(), [](Future<Permit>) { ADD_FAILURE(); });
  }
  queue.reset();
  held.reset();
  rig.finish();
}

TEST_F(Completions, OneMayDestroyTheQueue) {
  int runs = 0;
  queue->post([&] { queue.reset(); });
  queue->post([&] { ++runs; });
  queue->run_ready();
  EXPECT_EQ(runs, 1);
}

TEST_F(Completions, ASenderThatStallsInItsWakeUpDelaysNoOther) {
  StalledSender stalled;
  queue->deliver(rig.lane.run(stalled.task()), [](Future<void>) {});
  ASSERT_TRUE(stalled.stalls());
  queue->post(nothing);
  EXPECT_TRUE(readable());
  EXPECT_EQ(queue->run_ready(), 2U);

  stalled.resume();
  rig.lane.drain();
  EXPECT_EQ(queue->run_ready(), 0U);
  queue->post(nothing);
  EXPECT_TRUE(readable());
}

TEST_F(Completions, RunInTheOrderOfTheirSendsWhileTheQueueGrows) {
  std::vector<int> expected(2000);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<int> order;
  for (const int index : expected) {
    queue->post([&order, index] { order.push_back(index); });
  }
  queue->run_ready();
  EXPECT_EQ(order, expected);
}

TEST_F(Completions, WithNoMemoryLeftStartingThrowsAndSendingLosesNothing) {
  if (under_tsan || under_asan) {
    GTEST_SKIP() << "a sanitizer's allocator cannot be replaced";
  }
  const Rig deep(1, 2000);
  deep.occupy();
  std::size_t started = 0;
  const auto start = [&](std::size_t total) {
    for (; started < total; ++started) {
      queue->deliver(deep.lane.run(Job(nothing)), [](Future<void>) {});
    }
  };
  start(300);
  out_of_memory = true;
  EXPECT_THROW(start(2000), std::bad_alloc);
  deep.release();
  out_of_memory = false;
  EXPECT_EQ(queue->run_ready(), started);
  EXPECT_EQ(queue->outstanding(), 0U);
}

TEST_F(Completions, ThreadsThatComeAndGoCostNoMemory) {
  if (under_tsan || under_asan) {
    GTEST_SKIP() << "a sanitizer's allocator cannot be replaced";
  }
  queue->post(nothing);
  const int before = queue_allocations;
  ASSERT_GT(before, 0);
  for (int thread = 0; thread < 300; ++thread) {
    std::jthread([&] { queue->post(nothing); }).join();
    queue->run_ready();
  }
  EXPECT_EQ(queue_allocations, before);
}

TEST_F(Completions, TakesMoveOnlyLargeAndOverAlignedCallables) {
  struct alignas(256) Aligned {
    int value = 1;
  };
  int sum = 0;
  queue->post([&sum, owned = std::make_unique<int>(100)] { sum += *owned; });
  queue->post([&sum, large = std::array<int, 1000>{10}] { sum += large[0]; });
  queue->post([&sum, aligned = Aligned()] {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&aligned) % alignof(Aligned), 0U);
    sum += aligned.value;
  });
  queue->run_ready();
  EXPECT_EQ(sum, 111);
}

TEST_F(Completions, AUsedUpFutureIsAnErrorAndIsNotWaitedFor) {
  Future<void> used = rig.lane.run(Job(nothing));
  used.get();
  EXPECT_THROW(queue->deliver(std::move(used), [](Future<void>) {}), std::logic_error);
  EXPECT_EQ(queue->outstanding(), 0U);
}

TEST_F(Completions, TheDestructorWaitsForUnfinishedTasksAndRunsTheirCallbacks) {
  deliver(rig.gate.task());
  std::thread::id destroyer;
  BlockedCall destroying([&] {
    destroyer = std::this_thread::get_id();
    queue.reset();
  });
  rig.gate.open();
  destroying.join();
  EXPECT_EQ(outcomes, std::multiset{Reason::none});
  EXPECT_EQ(ran_on, std::set{destroyer});
}

TEST_F(Completions, ItMayBeDestroyedJustAsATaskEnds) {
  const int rounds = scaled(2000);
  for (int round = 0; round < rounds; ++round) {
    deliver(nothing);
    queue.emplace();
  }
  EXPECT_EQ(outcomes.count(Reason::none), static_cast<std::size_t>(rounds));
}

TEST_F(Completions, ItMayGiveUpJustAsATaskEnds) {
  const auto callbacks_alive = std::make_shared<int>();
  for (int round = 0; round < scaled(2000); ++round) {
    remake(0ms);
    queue->deliver(rig.lane.run(Job(nothing)), [callbacks_alive](Future<void>) {});
  }
  queue.reset();
  rig.finish();
  EXPECT_EQ(callbacks_alive.use_count(), 1);
}

TEST_F(Completions, AnEdgeTriggeredLoopMissesNothingFromManyThreads) {
  constexpr int producers = 3;
  const int each = scaled(20'000);
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, queue->fd(), &event), 0);

  std::vector<int> runs(static_cast<std::size_t>(producers * each));
  race(producers + 1, [&](int thread) {
    if (thread < producers) {
      for (int index = thread * each; index < (thread + 1) * each; ++index) {
        queue->post([&runs, index] { ++runs[static_cast<std::size_t>(index)]; });
      }
      return;
    }
    for (std::size_t seen = 0; seen < runs.size(); seen += queue->run_ready()) {
      ASSERT_EQ(epoll_wait(epoll, &event, 1, patience / 1ms), 1) << "a wake-up was lost";
    }
  });
  close(epoll);
  EXPECT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
}

}  // namespace
}  // namespace bulkhead::test
