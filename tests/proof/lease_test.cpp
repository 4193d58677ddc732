// Leases on real threads and real fences, with the holder stopped at any instruction.

#include "queue/lease.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <bit>
#include <latch>
#include <thread>

#include "freezer.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::detail {
namespace {

// A queue whose tasks are only numbers, with a sum of those that went in less those that came out.
class NumberQueue {
 public:
  explicit NumberQueue(std::uint64_t origin = 0)
      : queue(Terms{.slots = 2, .places = places}, places + 2, origin) {
    enable_heavy_fences();
  }

  void top_up() {
    for (Place place{}; queue.find_place(place, 1, true, [] { return false; }) == Reason::none;) {
      if (const std::uint64_t number = ++last_number_ * 0x9e3779b97f4a7c15;
          queue.publish(place, 1, std::bit_cast<Task*>(number))) {
        balance += number;
      }
    }
  }

  /// Takes up to so many tasks, under leases where it can. Gives how many of them were.
  int serve(int most, bool may_lease) {
    int leased = 0;
    int held = 0;
    std::uint64_t taken = 0;
    Entry entry;
    for (bool contended = false; most-- > 0; held = 1) {
      if (queue.free_and_take(std::exchange(held, 0), entry, contended) != LaneQueue::Step::took) {
        break;
      }
      taken += std::bit_cast<std::uint64_t>(entry.task);
      Lease lease(queue);
      for (Task* task = may_lease ? lease.begin() : nullptr; task != nullptr; task = lease.next()) {
        taken += std::bit_cast<std::uint64_t>(task);
        ++leased;
      }
    }
    queue.free(held);
    balance -= taken;
    return leased;
  }

  static constexpr int places = 4000;
  LaneQueue queue;
  std::atomic<std::uint64_t> balance = 0;

 private:
  std::uint64_t last_number_ = 0;
};

TEST(Lease, CrossesTheWrapsOfPositionsAndSums) {
  for (const unsigned bits : {32, 62, 63, 64}) {
    NumberQueue numbers((~std::uint64_t{0} >> (64 - bits)) - 100);
    numbers.top_up();
    EXPECT_EQ(numbers.serve(2, true), NumberQueue::places + 1);
    EXPECT_EQ(numbers.balance, 0U);
    EXPECT_EQ(numbers.queue.read().accepted, NumberQueue::places + 2U);
    EXPECT_EQ(numbers.queue.load(), 0);
  }
}

TEST(Lease, OfAFrozenHolderIsRecalledAndEachTaskComesOutOnce) {
  if (test::under_tsan) {
    GTEST_SKIP() << "ThreadSanitizer's 16-byte atomics take a lock, which a frozen thread may hold";
  }
  NumberQueue numbers;
  test::Freezer freezer;
  int recalls = 0;
  {
    std::latch chosen(1);
    const std::jthread holder([&](const std::stop_token& stop) {
      freezer.choose_this_thread();
      chosen.count_down();
      while (!stop.stop_requested()) {
        numbers.serve(100, true);
      }
    });
    chosen.wait();
    EXPECT_TRUE(freezer.freeze(400, [&](int /*round*/) {
      recalls += numbers.queue.progress().leased ? 1 : 0;
      for (int lap = 0; lap < 5; ++lap) {  // Past the rest that follows a recall.
        numbers.top_up();
        numbers.serve(2 * NumberQueue::places, false);
      }
      const bool is_empty = !numbers.queue.has_runnable();
      numbers.top_up();
      return is_empty;
    }));
  }
  numbers.serve(2 * NumberQueue::places, false);
  EXPECT_EQ(numbers.balance, 0U);
  EXPECT_EQ(numbers.queue.load(), 0);
  EXPECT_GT(recalls, 0);
  RecordProperty("recalls", recalls);
}

// For the calling thread and those that it starts.
bool forbid_membarrier() {
  std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Lease, IsStillRecalledIfASandboxHasSinceForbiddenTheFence) {
  NumberQueue numbers;
  numbers.top_up();
  Entry entry;
  bool contended = false;
  ASSERT_EQ(numbers.queue.free_and_take(0, entry, contended), LaneQueue::Step::took);
  Lease lease(numbers.queue);
  ASSERT_NE(lease.begin(), nullptr);
  ASSERT_NE(lease.next(), nullptr);
  bool sandboxed = false;
  std::jthread([&] {
    sandboxed = forbid_membarrier();
    numbers.queue.recall_lease();
  }).join();
  if (!sandboxed) {
    GTEST_SKIP() << "this system has no seccomp filters";
  }
  EXPECT_FALSE(has_heavy_fences());
  EXPECT_EQ(lease.next(), nullptr);
  EXPECT_EQ(numbers.queue.read().released, 2U);
}

}  // namespace
}  // namespace bulkhead::detail
