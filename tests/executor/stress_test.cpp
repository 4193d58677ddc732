#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <random>
#include <stop_token>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

/// What happened to one submission, as its callable and its owner saw it.
struct Fate {
  std::atomic<int> runs = 0;
  std::atomic<int> answers = 0;
  std::atomic<int> destructions = 0;
  std::atomic<Reason> reason = Reason::none;
  bool accepted = false;
};

/// Threads that submit, cancel and control at random, on two small lanes.
class Stress {
 public:
  static constexpr int submitters = 3;
  static constexpr int slots = 3;
  static constexpr int places = 8;
  static constexpr std::size_t each = under_tsan || under_asan ? 2000 : 10'000;

  void submit_all(int thread) {
    std::minstd_rand random(static_cast<unsigned>(thread) + 1);
    for (std::size_t count = 0; count < each; ++count) {
      Fate& fate = fates_[static_cast<std::size_t>(thread) * each + count];
      const Lane lane = rig.executor.lane(random() % 2);
      const std::stop_source source;
      const TaskOptions options = random_options(random, source);
      random() % 5 == 0 ? acquire(lane, options, fate) : run(lane, options, fate, random() % 40);
      if (random() % 2 == 0) {
        source.request_stop();
      }
      ++submitted;
    }
  }

  /// Acts once for every few submissions, until the last.
  void control(bool may_reset) {
    std::minstd_rand random(99);
    while (submitted < fates_.size()) {
      const std::size_t seen = submitted;
      const Lane lane = rig.executor.lane(random() % 2);
      lane.set_limits(
          {1 + static_cast<int>(random() % slots), static_cast<int>(random() % places)});
      random() % 4 == 0 ? lane.close() : lane.pause();
      if (may_reset && random() % 4 == 0) {
        rig.executor.reset();
      }
      lane.resume();
      lane.open();
      EXPECT_TRUE(eventually([&] { return submitted >= std::min(seen + 20, fates_.size()); }));
    }
  }

  /// Checks each fate, and gives their totals.
  [[nodiscard]] Counts tally() const {
    Counts counts;
    for (const Fate& fate : fates_) {
      const bool completed = fate.reason == Reason::none;
      const bool failed = fate.reason == Reason::threw || fate.reason == Reason::timed_out;
      if (fate.answers != 1 || fate.destructions != 1 ||
          fate.runs != (completed || failed ? 1 : 0)) {
        ADD_FAILURE() << to_string(fate.reason) << ": ran " << fate.runs << ", answered "
                      << fate.answers << ", destroyed " << fate.destructions;
        break;
      }
      ++(fate.accepted ? counts.accepted : counts.refused);
      counts.completed += completed ? 1 : 0;
      counts.failed += failed ? 1 : 0;
    }
    counts.dropped = counts.accepted - counts.completed - counts.failed;
    return counts;
  }

  std::atomic<std::size_t> submitted = 0;

 private:
  static TaskOptions random_options(std::minstd_rand& random, const std::stop_source& source) {
    const auto brief = [&] { return std::chrono::microseconds(random() % 200); };
    TaskOptions options{.weight = random() % 4 == 0 ? 2 : 1};
    if (random() % 4 == 0) {
      options.stop = source.get_token();
    }
    if (random() % 6 == 0) {
      options.max_wait = brief();
    }
    if (random() % 6 == 0) {
      options.timeout = brief() / 10;
    }
    if (random() % 10 == 0) {
      options.deadline = Clock::now() + brief();
    }
    if (random() % 2 == 0) {
      options.wait_for_room = brief();
    }
    return options;
  }

  static void run(const Lane& lane, const TaskOptions& options, Fate& fate, std::size_t length) {
    Future<void> future =
        lane.run(Job([&fate, length, capture = on_destruction([&fate] { ++fate.destructions; })] {
                   ++fate.runs;
                   spin_for(std::chrono::microseconds(length));
                   if (length % 8 == 0) {
                     throw TaskError();
                   }
                 }),
                 options);
    fate.accepted = static_cast<bool>(future.admission());
    future.on_done([&fate](Future<void> done) {
      fate.reason = outcome(done);
      ++fate.answers;
    });
  }

  static void acquire(const Lane& lane, TaskOptions options, Fate& fate) {
    options.timeout.reset();  // Its owner could not tell whether it was taken back.
    options.deadline.reset();
    Future<Permit> future = lane.acquire(options);
    fate.accepted = static_cast<bool>(future.admission());
    future.on_done(
        [&fate, capture = on_destruction([&fate] { ++fate.destructions; })](Future<Permit> done) {
          fate.reason = outcome(done);
          fate.runs += fate.reason == Reason::none ? 1 : 0;
          ++fate.answers;
        });
  }

  std::vector<Fate> fates_{submitters * each};

 public:
  Rig rig{
      {.lanes =
           {{.name = "own", .max_concurrency = slots, .queue_capacity = places, .spare_workers = 1},
            {.name = "borrowing",
             .max_concurrency = slots,
             .queue_capacity = places,
             .workers = 1}},
       .shared_workers = 2}};
};

/// Runs the submitters beside one more thread, which does `meanwhile`.
void run_beside(Stress& stress, const Job& meanwhile) {
  race(Stress::submitters + 1,
       [&](int thread) { thread < Stress::submitters ? stress.submit_all(thread) : meanwhile(); });
  stress.rig.release();
}

TEST(Stress, TheCountersAgreeWithWhatEachOwnerWasTold) {
  Stress stress;
  run_beside(stress, [&] { stress.control(false); });
  Counts counted;
  for (const LaneStats& lane : stress.rig.executor.stats().lanes) {
    counted.accepted += lane.accepted;
    counted.refused += lane.refused;
    counted.completed += lane.completed;
    counted.failed += lane.failed;
    counted.dropped += lane.dropped;
  }
  EXPECT_EQ(counted, stress.tally());
  EXPECT_EQ(stress.rig.failures.size(), 0U);
  stress.rig.finish();
}

TEST(Stress, WithEveryWayOutEachTaskHasOneOutcomeAndTheLanesRefillExactly) {
  Stress stress;
  run_beside(stress, [&] { stress.control(true); });
  EXPECT_GT(stress.tally().dropped, 0U);
  stress.rig.finish();
}

TEST(Stress, AnEndingInTheMiddleLeavesEachTaskOneOutcome) {
  const std::vector<std::function<void(Executor&)>> endings{
      [](Executor& executor) { executor.shutdown(); }, &Executor::dispose,
      [](Executor& executor) { executor.shutdown(20us); }};
  for (const auto& end : endings) {
    Stress stress;
    run_beside(stress, [&] {
      EXPECT_TRUE(eventually([&] { return stress.submitted >= 500; }));
      end(stress.rig.executor);
    });
    EXPECT_GT(stress.tally().accepted, 0U);
  }
}

}  // namespace
}  // namespace bulkhead::test
