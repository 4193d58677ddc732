#include "memory/thread_context.hpp"

#include "memory/hazard_pointer.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <latch>
#include <optional>
#include <set>
#include <thread>

#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using detail::HazardPointer;
using detail::ThreadContext;

// A thread that holds a hazard pointer for as long as this object lives.
class Protector {
 public:
  Protector(const void* target, bool has_context)
      : thread_([this, target, has_context] {
          context_ = has_context ? &ThreadContext::get() : nullptr;
          const HazardPointer hazard(context_, target);
          protecting_.count_down();
          done_.wait();
        }) {
    protecting_.wait();
  }
  ~Protector() { done_.count_down(); }

  [[nodiscard]] const ThreadContext* context() const { return context_; }

 private:
  std::latch protecting_{1};
  std::latch done_{1};
  ThreadContext* context_ = nullptr;
  std::jthread thread_;
};

TEST(HazardPointers, AreWaitedForAsleep) {
  for (const bool has_context : {true, false}) {
    const int target = 0;
    std::atomic<bool> returned = false;
    std::optional<Protector> protector(std::in_place, &target, has_context);
    std::atomic<pid_t> id = 0;
    const std::jthread waiter([&] {
      id = gettid();
      HazardPointer::wait_for_none(&target);
      returned = true;
    });
    // Linux does not count a yield as a voluntary switch.
    EXPECT_TRUE(eventually([&] { return id != 0 && std::stoi("0" + sleep_count(id)) > 10; }));
    EXPECT_FALSE(returned);
    protector.reset();
    EXPECT_TRUE(eventually([&] { return returned.load(); }));
  }
}

// Exits with 0 if a new thread can take over `orphan`.
[[noreturn]] void continue_in_child(const void* target, const ThreadContext* orphan) {
  alarm(30);
  HazardPointer::wait_for_none(target);
  std::deque<Protector> threads;
  while (threads.size() < 100 && threads.emplace_back(target, true).context() != orphan) {
  }
  std::_Exit(threads.back().context() == orphan ? 0 : 1);
}

TEST(ThreadContexts, OfThreadsThatAForkLeftBehindProtectNothingAndAreReused) {
  if (under_tsan) {
    GTEST_SKIP() << "ThreadSanitizer allows no new thread in the child of a threaded process";
  }
  const int target = 0;
  const Protector with_context(&target, true);
  const Protector without_context(&target, false);
  EXPECT_EXIT(continue_in_child(&target, with_context.context()), testing::ExitedWithCode(0), "");
}

TEST(ThreadContexts, StartEachThreadAtAnotherPartition) {
  std::set<std::size_t> starts;
  for (int thread = 0; thread < 8; ++thread) {
    std::jthread([&] { starts.insert(ThreadContext::get().next_partition() % 8); }).join();
  }
  EXPECT_EQ(starts.size(), 8U);
}

TEST(ThreadContexts, GiveRandomNumbersWhoseLowBitsVary) {
  std::set<std::uint32_t> seen;
  for (int draw = 0; draw < 2000; ++draw) {
    seen.insert(ThreadContext::get().random() % 16);
  }
  EXPECT_EQ(seen.size(), 16U);
}

}  // namespace
}  // namespace bulkhead::test
