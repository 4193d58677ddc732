// `TaskOptions::join`, and deadlines of the system clock.

#include <functional>
#include <stop_token>

#include "fixture.hpp"

namespace bulkhead::test {
namespace {

using TokenJob = std::function<void(std::stop_token)>;

TEST(Join, StopsTheTokenOnTimeButFailsTheFutureWhenTheBodyEnds) {
  ManualRig rig(1, 1);
  Future<void> future;
  const TokenJob body = [&](const std::stop_token& token) {
    rig.executor.advance(1s - 1ns);
    EXPECT_FALSE(token.stop_requested());
    rig.executor.advance(1ns);
    EXPECT_TRUE(token.stop_requested());
    rig.executor.advance(4s);
    EXPECT_FALSE(future.ready());
  };
  future = rig.lane.run(body, {.timeout = 1s, .join = true});
  EXPECT_EQ(outcome(future), Reason::timed_out);
  EXPECT_EQ(rig.elapsed(), 5s);
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .failed = 1}));
  EXPECT_EQ(outcome(rig.lane.run(nothing, {.timeout = 1s, .join = true})), Reason::none);
}

TEST(Join, ATaskWithNoFutureIsReportedOnceAtItsEnd) {
  ManualRig rig(1, 1);
  const Job body = [&] {
    rig.executor.advance(2s);
    EXPECT_TRUE(rig.reported.empty());
    throw TaskError();
  };
  must(rig.lane.post(body, {.deadline = rig.start + 1s, .join = true}));
  rig.lane.drain();
  EXPECT_EQ(rig.reported, std::vector{Reason::timed_out});
}

TEST(Join, LetsABodyUseItsCallersStackBesideASpareWorker) {
  for (const bool fair : {false, true}) {
    const Rig rig({.lanes = {{.name = "db", .spare_workers = 1, .fair = fair}}});
    for (int round = 0; round < 20; ++round) {
      bool has_ended = false;
      const TokenJob body = [&](const std::stop_token& token) {
        has_ended = eventually([&] { return token.stop_requested(); });
      };
      EXPECT_EQ(outcome(rig.lane.run(body, {.timeout = 100us, .join = true})), Reason::timed_out);
      EXPECT_TRUE(has_ended);
    }
    rig.release();
    EXPECT_EQ(rig.counts(), (Counts{.accepted = 20, .failed = 20}));
    EXPECT_EQ(rig.stats().slots_in_use, 0);
    EXPECT_EQ(rig.stats().overrunning, 0U);
  }
}

TEST(SystemDeadline, IsAsFarAheadOnTheSteadyClock) {
  using System = std::chrono::system_clock;
  const auto before = Clock::now();
  const Deadline deadline = System::now() + 1h;
  const auto taken = Clock::now() - before;
  EXPECT_LE(std::chrono::abs(deadline - before - 1h), taken + 1s);
}

TEST(SystemDeadline, TheExtremesMeanForEverAndLongAgo) {
  using System = std::chrono::system_clock;
  using InHours = std::chrono::time_point<System, std::chrono::hours>;
  const Rig rig(1, 1);
  for (const Deadline never : {Deadline(System::time_point::max()), Deadline(InHours::max())}) {
    EXPECT_EQ(never, Clock::time_point::max());
  }
  for (const Deadline past : {Deadline(System::time_point::min()), Deadline(InHours::min()),
                              Deadline(System::time_point()), Deadline(System::now() - 1s)}) {
    EXPECT_EQ(rig.lane.post(nothing, {.deadline = past}).reason(), Reason::expired);
  }
}

}  // namespace
}  // namespace bulkhead::test
