// Tasks and callbacks that wait on their own executor, beside permits, limits and shutdown.

#include <gtest/gtest.h>

#include <optional>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

Options web_and_db(LaneOptions web, int db_places = 5, int shared_workers = 0) {
  web.name = "web";
  return {.lanes = {std::move(web), {.name = "db", .queue_capacity = db_places}},
          .shared_workers = shared_workers};
}

TEST(ShutdownBesideAPermit, EndsTasksThatHaveSlotsButNoThread) {
  Rig rig(web_and_db({.max_concurrency = 2, .workers = 0}, 5, 1));
  const Lane db = rig.executor.lane("db");
  const std::optional<Permit> held = db.try_acquire();
  Log<Reason> answers;
  post_many(rig.lane, 4, [&] { answers.add(outcome(db.acquire())); });
  rig.executor.shutdown();
  EXPECT_EQ(answers.entries(), std::vector(4, Reason::closed));
}

TEST(ShutdownBesideAPermit, SendsAwayATaskThatWaitsForRoom) {
  Rig rig(web_and_db({}, 0));
  const Lane db = rig.executor.lane("db");
  const std::optional<Permit> held = db.try_acquire();
  Future<Reason> answer =
      rig.lane.run([&] { return db.post(nothing, {.wait_for_room = 1h}).reason(); });
  rig.executor.shutdown();
  EXPECT_EQ(answer.get(), Reason::closed);
}

TEST(ShutdownBesideAPermit, EndsAPermitsCallbackThatWaitsForIt) {
  Rig rig(web_and_db({}));
  const Lane db = rig.executor.lane("db");
  const std::optional<Permit> held = db.try_acquire();
  Log<Reason> answers;
  rig.occupy();
  rig.lane.acquire().on_done([&](Future<Permit>) { answers.add(outcome(db.run(nothing))); });
  rig.gate.open();
  rig.executor.shutdown();
  EXPECT_EQ(answers.entries(), std::vector{Reason::closed});
}

TEST(ShutdownBesideAPermit, KeepsATaskThatOnlyABlockedTaskHoldsBack) {
  Rig rig(web_and_db({.max_concurrency = 2}));
  const Lane db = rig.executor.lane("db");
  const std::optional<Permit> in_db = db.try_acquire();
  const std::optional<Permit> in_web = rig.lane.try_acquire();
  must(rig.lane.post([&] { (void)outcome(db.acquire()); }));
  Future<void> behind = rig.lane.run(nothing);
  rig.executor.shutdown();
  EXPECT_EQ(outcome(std::move(behind)), Reason::none);
}

TEST(BlockedWait, OfACallbackGetsPastAPermitThatItsOwnTaskGranted) {
  const Rig rig(2, 5);
  Log<Reason> answers;
  Future<void> task = rig.lane.run(rig.gate.task());
  rig.lane.acquire({.weight = 2}).on_done([](Future<Permit> permit) { permit.get().release(); });
  task.on_done([&](Future<void>) { answers.add(outcome(rig.lane.run(nothing))); });
  rig.finish();
  EXPECT_EQ(answers.entries(), std::vector{Reason::none});
}

TEST(BlockedWait, EndsWhenNewLimitsLeaveItsTaskNoSlot) {
  const Rig rig(2, 5);
  rig.occupy();
  Future<Reason> answer =
      rig.lane.run([&] { return reason_thrown_by([&] { rig.lane.run(nothing).get(); }); });
  ASSERT_TRUE(eventually([&] { return rig.lane.pending() == 1; }));
  rig.lane.set_limits({.max_concurrency = 1});
  EXPECT_EQ(answer.get(), Reason::would_deadlock);
  rig.finish();
}

TEST(BlockedWait, OutlastsAHeavyTaskAheadThatWillExpire) {
  const Rig rig(2, 5);
  const auto wait_behind_heavy = [&] {
    must(rig.lane.post(nothing, {.weight = 2, .max_wait = 20ms}));
    rig.lane.run(nothing).get();
  };
  EXPECT_EQ(outcome(rig.lane.run(wait_behind_heavy)), Reason::none);
  rig.finish();
}

}  // namespace
}  // namespace bulkhead::test
