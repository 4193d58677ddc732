#include "memory/pages.hpp"
#include "memory/pool_trimmer.hpp"
#include "memory/slab.hpp"
#include "memory/thread_context.hpp"

#include <bulkhead/bulkhead.hpp>

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <random>
#include <span>
#include <stop_token>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

using detail::Nanos;
using detail::PoolTrimmer;
using detail::Slab;

constexpr std::size_t burst_bytes = 4 * PoolTrimmer::allowance;

// Asks Linux how much of the pool is resident, apart from the slabs' first pages.
std::size_t resident_in_pool() {
  const std::size_t page = detail::page_bytes();
  std::vector<unsigned char> pages(Slab::bytes / page);
  std::size_t total = 0;
  for (Slab* slab = Slab::newest(); slab != nullptr; slab = slab->older()) {
    EXPECT_EQ(mincore(slab, Slab::bytes, pages.data()), 0);
    total += page * std::count_if(pages.begin() + 1, pages.end(), [](int at) { return at & 1; });
  }
  return total;
}

// Records that each hold their own address, so that a shared or released one shows.
class Records {
 public:
  explicit Records(std::size_t lines, std::size_t bytes = burst_bytes)
      : lines_(lines), records_(bytes / lines / detail::cache_line) {
    for (void*& record : records_) {
      record = detail::allocate_record(lines);
      std::ranges::fill(words_of(record), record);
    }
  }
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  ~Records() { keep(0); }

  void shuffle() { std::ranges::shuffle(records_, std::minstd_rand()); }

  /// Frees all but `count`.
  void keep(std::size_t count) {
    bool intact = true;
    for (; records_.size() > count; records_.pop_back()) {
      void* record = records_.back();
      intact &= words_of(record).front() == record && words_of(record).back() == record;
      detail::free_record(record, lines_);
    }
    EXPECT_TRUE(intact);
    detail::ThreadContext::trim_caches();
  }

 private:
  [[nodiscard]] std::span<void*> words_of(void* record) const {
    return {static_cast<void**>(record), lines_ * detail::cache_line / sizeof(void*)};
  }

  std::size_t lines_;
  std::vector<void*> records_;
};

class ManualTrimmer final : public PoolTrimmer {
 public:
  ManualTrimmer() { attach(); }
  ~ManualTrimmer() { detach(); }

  /// Says whether it wants another.
  bool run_pass() {
    Nanos next = 0;
    while ((next = trim(0)) < interval) {
    }
    return next != detail::never;
  }

  [[nodiscard]] int requests() const { return requests_; }

 private:
  void schedule_trim(Nanos /*due*/) noexcept override { ++requests_; }

  std::atomic<int> requests_ = 0;
};

// Each test starts with no free page resident, whatever ran before it.
class Pool : public testing::Test {
 protected:
  Pool() {
    const ManualTrimmer trimmer;
    Records(1).keep(0);
  }
};

TEST_F(Pool, ThatIsSmallAsksForNoTrim) {
  const ManualTrimmer trimmer;
  Records(1, PoolTrimmer::allowance / 4).keep(0);
  EXPECT_EQ(trimmer.requests(), 0);
}

TEST_F(Pool, ReleasesEverySizeOnTheSecondPassExceptPagesWithLiveRecords) {
  constexpr std::size_t live = 10;
  ManualTrimmer trimmer;
  const std::size_t before = resident_in_pool();
  for (std::size_t lines = 1; lines <= detail::max_record_lines; ++lines) {
    SCOPED_TRACE(lines);
    Records records(lines);
    records.shuffle();
    records.keep(live);
    EXPECT_EQ(trimmer.requests(), lines);
    EXPECT_TRUE(trimmer.run_pass());
    EXPECT_GE(resident_in_pool(), burst_bytes * 9 / 10);
    EXPECT_FALSE(trimmer.run_pass());
    EXPECT_LE(resident_in_pool(), before + lines * live * detail::page_bytes());
  }
}

TEST_F(Pool, ReusesTheAddressesThatItReleased) {
  const Slab* newest = Slab::newest();
  Records(1).keep(0);
  EXPECT_EQ(Slab::newest(), newest);
}

TEST_F(Pool, KeepsWhatAStreamUsesAndReleasesWhatOnlyABurstUsed) {
  ManualTrimmer trimmer;
  Records(1, 3 * burst_bytes).keep(0);
  for (int pass = 0; pass < 5; ++pass) {
    Records(1).keep(0);
    EXPECT_TRUE(trimmer.run_pass());
    EXPECT_GE(resident_in_pool(), burst_bytes);
  }
  EXPECT_LE(resident_in_pool(), burst_bytes * 3 / 2);
}

TEST_F(Pool, PassesItsWorkToTheNextTrimmerAndIsEmptiedByTheLast) {
  ManualTrimmer first;
  ManualTrimmer second;
  Records(2).keep(0);
  EXPECT_EQ(second.requests(), 0);
  first.detach();
  EXPECT_EQ(second.requests(), 1);
  EXPECT_GE(resident_in_pool(), burst_bytes);
  second.detach();
  EXPECT_LT(resident_in_pool(), PoolTrimmer::allowance / 4);
}

[[noreturn]] void exit_with_whether_a_new_trimmer_is_asked(ManualTrimmer& inherited) {
  const ManualTrimmer fresh;
  Records(1).keep(0);
  inherited.detach();
  std::_Exit(fresh.requests() == 1 && inherited.requests() == 0 ? 0 : 1);
}

TEST_F(Pool, ForgetsItsTrimmersInAForkedChild) {
  ManualTrimmer inherited;
  EXPECT_EXIT(exit_with_whether_a_new_trimmer_is_asked(inherited), testing::ExitedWithCode(0), "");
}

TEST_F(Pool, NeverReleasesOrSharesALiveRecord) {
  ManualTrimmer trimmer;
  std::atomic<int> users = 2;
  race(users + 1, [&](int thread) {
    if (thread == 0) {
      while (users > 0) {
        trimmer.run_pass();
      }
      return;
    }
    for (int round = 0; round < scaled(20); ++round) {
      Records records(5, 2 * PoolTrimmer::allowance);
      if (round % 2 == 0) {
        records.shuffle();
      }
    }
    --users;
  });
}

// One lane with a long queue, which takes bursts of large tasks.
class Burst : public Pool {
 protected:
  static constexpr int tasks = burst_bytes / 384;

  void submit() {
    const Lane lane = executor->lane(0);
    lane.pause();
    for (int task = 0; task < tasks; ++task) {
      futures.push_back(lane.run(
          [padding = std::array<char, 320>()](const std::stop_token&) { return padding[0]; },
          {.timeout = 1h}));
    }
    EXPECT_GE(resident_in_pool(), burst_bytes);
    lane.resume();
    lane.drain();
  }

  static bool pool_is_small() { return resident_in_pool() <= PoolTrimmer::allowance; }

  std::optional<Executor> executor{
      Options{.partitions = 1, .each = {.max_concurrency = 4, .queue_capacity = tasks}}};
  std::vector<Future<char>> futures;
};

TEST_F(Burst, GoesBackWhenItsFuturesAreDroppedAfterTheWorkersHaveParked) {
  submit();
  // The records of the time limits go first, which ends the passes that the workers asked for.
  ASSERT_TRUE(eventually([peak = resident_in_pool()] { return resident_in_pool() < peak; }));
  ASSERT_FALSE(pool_is_small());
  futures.clear();
  EXPECT_TRUE(eventually(pool_is_small));
}

TEST_F(Burst, GoesBackWhenTheLastExecutorEnds) {
  submit();
  futures.clear();
  executor.reset();
  EXPECT_TRUE(pool_is_small());
}

TEST_F(Burst, GoesBackWhenItsFuturesOutliveTheExecutor) {
  submit();
  executor.reset();
  ASSERT_FALSE(pool_is_small());
  std::ranges::shuffle(futures, std::minstd_rand());
  futures.clear();
  EXPECT_TRUE(pool_is_small());
}

}  // namespace
}  // namespace bulkhead::test
