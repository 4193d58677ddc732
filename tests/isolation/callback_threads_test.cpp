// The bounds on what waits for a callback thread, and on those threads.

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <stop_token>
#include <vector>

#include "executor/captures.hpp"
#include "support/rig.hpp"
#include "support/threads.hpp"
#include "user_code.hpp"

namespace bulkhead::test {
namespace {

TEST(ReliefThreads, AreAtMostTwoForEachBlockedLaneAndEndWhenIdle) {
  constexpr std::size_t blocked_lanes = 6;
  constexpr int tasks_each = 5;
  const Gate reports;
  const Rig rig({.partitions = blocked_lanes + 1,
                 .each = {.workers = 0},
                 .shared_workers = 1,
                 .on_error = [wait = reports.task()](const Failure& /*failure*/) { wait(); }});
  const NewThreads relief;
  for (std::size_t index = 1; index <= blocked_lanes; ++index) {
    const Lane lane = rig.executor.lane(index);
    lane.pause();
    must(lane.post(nothing, {.max_wait = 1ms}));
    EXPECT_TRUE(reports.reached_by(static_cast<int>(index)));
    for (int task = 0; task < tasks_each; ++task) {
      must(lane.post(holding(on_destruction(rig.gate.task())), {.max_wait = 1ms}));
    }
  }
  EXPECT_TRUE(rig.gate.reached_by(blocked_lanes));

  rig.lane.pause();
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = 1ms})), Reason::expired);
  }
  EXPECT_LE(relief.alive().size(), 2 * blocked_lanes);
  EXPECT_EQ(reports.arrivals() + rig.gate.arrivals(), 2 * blocked_lanes);
  reports.open();
  rig.release();
  EXPECT_TRUE(relief.end());
  EXPECT_EQ(reports.arrivals(), blocked_lanes * (1 + tasks_each));
}

/// A paused lane whose `on_error` first waits at `reports` and then calls `then`.
class StuckReports : public testing::Test {
 protected:
  static constexpr int bound = 20;

  ~StuckReports() override { reports.open(); }

  /// Ends tasks with `submit_and_end` until the lane refuses with an empty queue.
  int flood(const std::function<Admission()>& submit_and_end) const {
    rig.lane.pause();
    int accepted = 0;
    EXPECT_TRUE(eventually([&] {
      const bool is_empty = rig.lane.pending() == 0;
      const bool is_accepted = static_cast<bool>(submit_and_end());
      accepted += is_accepted ? 1 : 0;
      return (is_empty && !is_accepted) || accepted > 10 * bound;
    }));
    return accepted;
  }

  Admission post_expiring() const { return rig.lane.post(nothing, {.max_wait = 1ms}); }

  void expect_bounded_and_all_reported(int accepted) const {
    EXPECT_GT(accepted, bound);
    EXPECT_LE(accepted, 2 * bound);
    reports.open();
    rig.lane.resume();
    rig.finish();
    EXPECT_EQ(reports.arrivals(), accepted);
  }

  Job then = nothing;
  const Gate reports;
  const Rig rig{{.lanes = {{.name = "db", .queue_capacity = bound - 1}, {.name = "other"}},
                 .on_error = [this](const Failure& /*failure*/) {
                   reports.task()();
                   then();
                 }}};
};

TEST_F(StuckReports, BoundTheExpiredTasksThatALaneKeeps) {
  expect_bounded_and_all_reported(flood([this] { return post_expiring(); }));
}

TEST_F(StuckReports, BoundTheTasksThatAnotherLaneCancels) {
  const auto post_and_cancel = [this] {
    const std::stop_source source;
    const Admission admission = rig.lane.post(nothing, {.stop = source.get_token()});
    EXPECT_EQ(outcome(rig.executor.lane("other").run(Job([&] { source.request_stop(); }))),
              Reason::none);
    return admission;
  };
  expect_bounded_and_all_reported(flood(post_and_cancel));
}

TEST_F(StuckReports, DoNotWaitForRoomThatOnlyTheirOwnEndWouldMake) {
  const auto post_when_there_is_room = [this] {
    return rig.lane.post(nothing, {.wait_for_room = for_ever}).reason();
  };
  Log<Reason> answers;
  then = [&] {
    if (answers.size() == 0) {
      answers.add(post_when_there_is_room());
    }
  };
  flood([this] { return post_expiring(); });
  BlockedCall first_in_line([&] { EXPECT_EQ(post_when_there_is_room(), Reason::none); });
  reports.open();
  first_in_line.join();
  rig.lane.resume();
  rig.finish();
  EXPECT_EQ(answers.entries(), std::vector{Reason::would_deadlock});
}

TEST_F(StuckReports, DelayNeitherTheFuturesNorTheTokensOfTheirOwnLane) {
  rig.occupy();
  must(post_expiring());
  ASSERT_TRUE(reports.reached_by(1));
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.max_wait = 1ms})), Reason::expired);
  rig.gate.open();

  const Gate body;
  const Gate stopped;
  stopped.open();
  EXPECT_EQ(outcome(rig.lane.run(watching_its_token(body, stopped.task()), {.timeout = 1ms})),
            Reason::timed_out);
  EXPECT_TRUE(stopped.reached_by(1));
}

}  // namespace
}  // namespace bulkhead::test
