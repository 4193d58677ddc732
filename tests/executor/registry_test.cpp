#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <string>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

std::optional<Stats> exported(const std::string& name) {
  std::vector<Stats> all = all_stats();
  const auto found = std::ranges::find(all, name, &Stats::name);
  return found == all.end() ? std::nullopt : std::optional(std::move(*found));
}

TEST(Registry, ListsAnExecutorUntilItEndsInAnyWay) {
  const std::vector<std::function<void(Executor&)>> endings{
      [](Executor& executor) { executor.shutdown(); }, &Executor::dispose,
      [](Executor& executor) { executor.shutdown(1h); }};
  for (const auto& end : endings) {
    Executor executor({.name = "listed"});
    EXPECT_EQ(exported("listed").value().lanes.size(), 4U);
    end(executor);
    EXPECT_FALSE(exported("listed"));
  }
  const Lane handle = Executor({.name = "listed"}).lane(0);
  EXPECT_FALSE(exported("listed"));
}

TEST(Registry, NoTwoLiveExecutorsShareANameAndANameIsFreeAgainAfterwards) {
  {
    const Executor first({.name = "twin", .partitions = 1});
    const Executor second({.name = "twin", .partitions = 1});
    const Executor third({.name = second.name(), .partitions = 1});
    EXPECT_EQ(first.name(), "twin");
    EXPECT_TRUE(second.name().starts_with("twin"));
    EXPECT_EQ((std::set{first.name(), second.name(), third.name()}).size(), 3U);
    EXPECT_EQ(second.stats().name, second.name());
    EXPECT_TRUE(exported(third.name()));
    EXPECT_NE(Executor().name(), Executor().name());
  }
  EXPECT_EQ(Executor({.name = "twin"}).name(), "twin");
}

TEST(Registry, ResetLowersNothingThatIsExported) {
  Rig rig(1, 2);
  rig.lane.run(nothing).get();
  (void)rig.executor.post("no such key", nothing);
  rig.occupy();
  fill(rig.lane, rig.gate);
  const Stats before = exported(rig.executor.name()).value();
  rig.executor.reset();

  const Stats after = exported(rig.executor.name()).value();
  EXPECT_EQ(counts_of(after.lanes[0]),
            (Counts{.accepted = 4, .refused = 1, .completed = 1, .dropped = 2, .active = 1}));
  EXPECT_EQ(after.lanes[0].dropped_by[Reason::reset], 2U);
  EXPECT_EQ(after.lanes[0].run_time.count(), 1U);
  EXPECT_GE(after.lanes[0].busy_time, before.lanes[0].busy_time);
  EXPECT_GE(after.uptime, before.uptime);
  EXPECT_EQ(after.bad_routes, 1U);
  EXPECT_EQ(rig.executor.stats().bad_routes, 0U);
}

TEST(Registry, ExportedCountersNeverGoDownUnderLoad) {
  Rig rig({.partitions = 1,
           .each = {.max_concurrency = 2, .queue_capacity = 8},
           .on_error = ignore_failure});
  const std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      post_many(rig.lane, 4, nothing, {.wait_for_room = patience});
      (void)rig.lane.post(throwing);
      (void)rig.lane.post(nothing, {.max_wait = 1us});
      (void)rig.lane.try_acquire();
      rig.executor.reset();
    }
  });
  std::array<std::uint64_t, 6> previous{};
  for (int reading = 0; reading < 2000 || previous[0] < 2000; ++reading) {
    const LaneStats lane = exported(rig.executor.name()).value().lanes[0];
    const std::array now{lane.accepted, lane.refused, lane.completed,
                         lane.failed,   lane.dropped, lane.run_time.count()};
    for (std::size_t counter = 0; counter < now.size(); ++counter) {
      ASSERT_GE(now.at(counter), previous.at(counter)) << "counter " << counter;
    }
    previous = now;
  }
}

TEST(Registry, MayBeReadFromTasksWhileExecutorsComeAndGo) {
  race(3, [](int) {
    for (int round = 0; round < 30; ++round) {
      const Executor executor({.name = "passing", .partitions = 1});
      executor.run(Job([&] { EXPECT_TRUE(exported(executor.name())); })).get();
    }
  });
  EXPECT_FALSE(exported("passing"));
}

}  // namespace
}  // namespace bulkhead::test
