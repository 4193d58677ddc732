#include <optional>

#include "fixture.hpp"

namespace bulkhead::test {
namespace {

// Logs the lane that each hop ends on, or the reason that it failed for.
Spawned hop(std::vector<Lane> lanes, Log<std::string>& log) {
  for (const Lane& lane : lanes) {
    try {
      co_await lane.schedule();
      const std::optional<Lane> here = this_task::lane();
      log.add(here ? here->name() : "no lane");
    } catch (const Error& error) {
      log.add(std::string(to_string(error.reason())) + " " + error.lane());
    }
  }
}

TEST(Schedule, MovesACoroutineFromLaneToLane) {
  Rig rig({.lanes = {{.name = "db"}, {.name = "cpu"}}});
  Log<std::string> log;
  hop({rig.lane, rig.executor.lane("cpu"), rig.lane, rig.lane}, log);
  rig.finish();
  EXPECT_EQ(log.entries(), (std::vector<std::string>{"db", "cpu", "db", "db"}));
}

TEST(Schedule, WaitsItsTurnInAFullLane) {
  Rig rig(1, 0);
  rig.occupy();
  Log<std::string> log;
  hop({rig.lane}, log);
  rig.executor.reset();
  EXPECT_TRUE(log.entries().empty());
  rig.release();
  EXPECT_EQ(log.entries(), std::vector<std::string>{"db"});
}

TEST(Schedule, ThrowsClosedOnceTheExecutorHasEnded) {
  const Lane lane = Rig(1, 1).lane;
  Log<std::string> log;
  hop({lane}, log);
  EXPECT_EQ(log.entries(), std::vector<std::string>{"closed db"});
}

}  // namespace
}  // namespace bulkhead::test
