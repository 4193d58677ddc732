// Leases on real threads and real fences, with the holder stopped at any instruction.

#include "queue/lease.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <bit>
#include <thread>

#include "freezer.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::detail {
namespace {

// A queue whose tasks are never run, with the sum of the addresses that went in less those that
// came out.
class SummedQueue {
 public:
  explicit SummedQueue(std::uint64_t origin = 0)
      : queue(Terms{.slots = 2, .places = places}, places + 2, origin) {
    enable_heavy_fences();
  }

  void top_up() {
    for (Place place{}; queue.find_place(place, 1, true, [] { return false; }) == Reason::none;) {
      if (auto* task = std::bit_cast<Task*>(&records_[++published_ % records_.size()]);
          queue.publish(place, 1, task)) {
        balance += std::bit_cast<std::uint64_t>(task);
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
  std::array<std::uint64_t, std::size_t{2} * places> records_{};
  std::size_t published_ = 0;
};

TEST(Lease, CrossesTheWrapsOfPositionsAndSums) {
  for (const unsigned bits : {32, 62, 63, 64}) {
    SummedQueue summed((~std::uint64_t{0} >> (64 - bits)) - 100);
    summed.top_up();
    EXPECT_EQ(summed.serve(2, true), SummedQueue::places + 1);
    EXPECT_EQ(summed.balance, 0U);
    EXPECT_EQ(summed.queue.read().accepted, SummedQueue::places + 2U);
    EXPECT_EQ(summed.queue.load(), 0);
  }
}

TEST(Lease, OfAFrozenHolderIsRecalledAndEachTaskComesOutOnce) {
  if (test::under_tsan) {
    GTEST_SKIP() << "ThreadSanitizer's 16-byte atomics take a lock, which a frozen thread may hold";
  }
  SummedQueue summed;
  test::Freezer freezer;
  int recalls = 0;
  {
    const std::jthread holder = freezer.start_looping([&] { summed.serve(100, true); });
    EXPECT_TRUE(freezer.freeze(400, [&](int /*round*/) {
      recalls += summed.queue.progress().leased ? 1 : 0;
      for (int lap = 0; lap < 5; ++lap) {  // Past the rest that follows a recall.
        summed.top_up();
        summed.serve(2 * SummedQueue::places, false);
      }
      const bool is_empty = !summed.queue.has_runnable();
      summed.top_up();
      return is_empty;
    }));
  }
  summed.serve(2 * SummedQueue::places, false);
  EXPECT_EQ(summed.balance, 0U);
  EXPECT_EQ(summed.queue.load(), 0);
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
  SummedQueue summed;
  summed.top_up();
  Entry entry;
  bool contended = false;
  ASSERT_EQ(summed.queue.free_and_take(0, entry, contended), LaneQueue::Step::took);
  Lease lease(summed.queue);
  ASSERT_NE(lease.begin(), nullptr);
  ASSERT_NE(lease.next(), nullptr);
  bool sandboxed = false;
  std::jthread([&] {
    sandboxed = forbid_membarrier();
    summed.queue.recall_lease();
  }).join();
  if (!sandboxed) {
    GTEST_SKIP() << "this system has no seccomp filters";
  }
  EXPECT_FALSE(has_heavy_fences());
  EXPECT_EQ(lease.next(), nullptr);
  EXPECT_EQ(summed.queue.read().released, 2U);
}

}  // namespace
}  // namespace bulkhead::detail
