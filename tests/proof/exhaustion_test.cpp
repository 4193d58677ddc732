// Each allocation and each thread creation fails in turn, and nothing is leaked or lost.

#include "memory/slab.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <optional>
#include <stop_token>
#include <system_error>

#include "faults.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

// One executor's life, through most calls. Any call may throw for want of memory or a thread. The
// futures are abandoned, so `on_error` hears of every task that is dropped.
class Life {
 public:
  void use() {
    attempt([this] { executor_.emplace(options()); });
    if (executor_) {
      submit_each_kind(executor_->lane(0));
      drop_in_each_way(executor_->lane(1));
      attempt([this] { static_cast<void>(executor_->stats()); });
      attempt([] { static_cast<void>(all_stats()); });
      attempt([this] { static_cast<void>(executor_->lane(0).hot_keys()); });
      executor_->drain();
    }
  }

  /// With no shortage.
  void expect_lanes_as_new() const {
    for (std::size_t lane = 0; executor_ && lane < executor_->lane_count(); ++lane) {
      expect_exact_bound(executor_->lane(lane));
    }
  }

  void end() {
    if (executor_) {
      const Lane lane = executor_->lane(0);
      const std::optional<Permit> all = lane.try_acquire({.weight = 2});
      post(lane, {});
      attempt([this] { executor_->shutdown(0s); });
      attempt([this] { executor_->dispose(); });
      executor_.reset();
    }
  }

  void expect_nothing_lost() const {
    EXPECT_EQ(accepted_, ran_ + dropped_);
    EXPECT_EQ(capture_.use_count(), 1);
  }

 private:
  template <class Call>
  static void attempt(Call call) {
    try {
      call();
    } catch (const std::bad_alloc&) {
    } catch (const std::system_error&) {
    }
  }

  Options options() {
    return {.name = "an executor whose name needs the heap",
            .partitions = 1,
            .each = {.max_concurrency = 2, .queue_capacity = 12, .spare_workers = 1},
            .lanes = {{.name = "borrowing", .queue_capacity = 4, .keys = {"pinned"}, .workers = 0}},
            .shared_workers = 1,
            .on_error = [this](const Failure& failure) {
              const bool ran =
                  failure.reason == Reason::threw || failure.reason == Reason::timed_out;
              dropped_ += ran ? 0 : 1;
            }};
  }

  template <std::size_t Bytes = 1>
  auto task() {
    return [this, capture = capture_, padding = std::array<char, Bytes>()] {
      ++ran_;
      return std::string(100, padding[0]);
    };
  }

  void count(const Admission& admission) { accepted_ += admission ? 1 : 0; }

  void post(const Lane& lane, const TaskOptions& options) {
    attempt([&] { count(lane.post("key", task(), options)); });
  }

  void submit_each_kind(const Lane& lane) {
    post(lane, {});
    post(lane, {.timeout = 1h});
    attempt([&] { count(lane.post(task<200>())); });
    attempt([&] { count(lane.post(task<1000>())); });
    attempt([&] {
      Future<std::string> future = lane.run(task());
      count(future.admission());
      future.on_done([capture = capture_](Future<std::string>) {});
    });
    attempt([&] {
      const auto overrun = [this](const std::stop_token& stop) {
        ++ran_;
        while (!stop.stop_requested()) {
          std::this_thread::yield();
        }
      };
      count(lane.run(overrun, {.timeout = 100us}).admission());
    });
    attempt([&] {
      const auto outlast_and_throw = [this] {
        ++ran_;
        spin_for(200us);  // Long enough to get a helper.
        throw std::runtime_error("a message that needs the heap");
      };
      count(lane.post(outlast_and_throw, {.weight = 2}));
    });
    attempt([&] { lane.acquire({.timeout = 1h}).get().release(); });
    attempt([&] { static_cast<void>(lane.try_acquire({.timeout = 1h})); });
  }

  void drop_in_each_way(const Lane& lane) {
    post(lane, {});
    lane.pause();
    attempt([&] {
      std::stop_source stop;
      post(lane, {.stop = stop.get_token()});
      stop.request_stop();
    });
    attempt([&] {
      const auto future = lane.run(task(), {.max_wait = 100us});
      count(future.admission());
      future.wait();
    });
    post(lane, {});
    attempt([this] { executor_->reset(); });
    lane.resume();
  }

  std::atomic<int> accepted_ = 0;
  std::atomic<int> ran_ = 0;
  std::atomic<int> dropped_ = 0;
  std::shared_ptr<int> capture_ = std::make_shared<int>();
  std::optional<Executor> executor_;
};

// Says whether the shortage was felt.
bool live_through(Resource resource, int first, bool lasts, bool at_the_end = false) {
  Life life;
  bool felt = false;
  const auto during = [&](bool is_short, void (Life::*part)()) {
    if (is_short) {
      begin_shortage(resource, first, lasts);
    }
    (life.*part)();
    felt |= is_short && end_shortage();
  };
  during(!at_the_end, &Life::use);
  life.expect_lanes_as_new();
  during(at_the_end, &Life::end);
  life.expect_nothing_lost();
  return felt;
}

// Returns how many lives had a failure.
int fail_each_in_turn(Resource resource) {
  const NewThreads threads;
  live_through(resource, std::numeric_limits<int>::max(), false);  // For what a process keeps.
  int failures = 0;
  for (const auto& [lasts, at_the_end] :
       {std::pair(false, false), {true, false}, {false, true}, {true, true}}) {
    for (int first = 0; !testing::Test::HasFailure(); ++first, ++failures) {
      const std::int64_t blocks = live_blocks();
      const bool felt = live_through(resource, first, lasts, at_the_end);
      EXPECT_EQ(live_blocks(), blocks) << "request " << first << (lasts ? " and all later" : "");
      if (!felt) {
        break;
      }
    }
  }
  EXPECT_TRUE(threads.end());
  EXPECT_TRUE(all_stats().empty());
  testing::Test::RecordProperty("failures", failures);
  return failures;
}

// The pool never unmaps memory, so each life needs a process whose pool is new. `felt` is in memory
// that the parent shares.
[[noreturn]] void live_with_a_new_pool(int first, bool lasts, bool* felt) {
  *felt = live_through(Resource::mapping, first, lasts);
  std::_Exit(testing::Test::HasFailure() ? 1 : 0);
}

// GoogleTest runs a suite with this name first, before the pool has been used.
TEST(ExhaustionDeathTest, TheRecordPoolRunsOutAtEachRequestInTurn) {
  ASSERT_EQ(detail::Slab::newest(), nullptr);
  auto* felt =
      new (mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) bool(true);
  int first = 0;
  for (; *felt; ++first) {
    for (const bool lasts : {false, true}) {
      ASSERT_EXIT(live_with_a_new_pool(first, lasts, felt), testing::ExitedWithCode(0), "")
          << "request " << first << (lasts ? " and all later" : "");
    }
  }
  RecordProperty("failures", 2 * (first - 1));
  EXPECT_GT(first, 5);
}

TEST(Exhaustion, EachHeapAllocationFailsInTurn) {
  EXPECT_GT(fail_each_in_turn(Resource::heap), 100);
}

// Only where it first asks: oneTBB 2021.8 itself crashes if a later step of making an arena fails.
TEST(Exhaustion, OneTbbHasNoMemoryForAWorker) {
  const Options options{.each = {.max_concurrency = 2}};
  const Executor keeps_tbb_set_up(options);  // Later versions crash if setting up fails.
  const NewThreads threads;
  begin_shortage(Resource::tbb, 0, true);
  EXPECT_THROW(Executor{options}, std::bad_alloc);
  EXPECT_TRUE(end_shortage());
  EXPECT_TRUE(threads.end());
}

TEST(Exhaustion, OneTbbHasNoMemoryForAHelper) {
  const Rig rig(2, 1);
  begin_shortage(Resource::tbb, 0, true);
  rig.occupy(1, {.weight = 2});
  EXPECT_TRUE(eventually(shortage_was_felt));
  rig.finish();
  end_shortage();
}

// Three workers of a lane, a shared one and two for housekeeping, each with and without the rest.
TEST(Exhaustion, EachThreadFailsToStartInTurn) {
  EXPECT_EQ(fail_each_in_turn(Resource::thread), 12);
}

}  // namespace
}  // namespace bulkhead::test
