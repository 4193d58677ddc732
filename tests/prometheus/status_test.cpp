#include <bulkhead/prometheus.hpp>
#include <bulkhead/status.hpp>
#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <atomic>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

using Json = nlohmann::json;

Json only_executor() { return Json::parse(status_json()).at("executors").at(0); }

TEST(Status, NamesRunningTasksAndTheKeysOfAFairLane) {
  const Rig rig(
      {.lanes = {{.name = "db", .max_concurrency = 2, .queue_capacity = 2, .fair = true}}});
  std::atomic<int> thread = 0;
  const auto query = [&] {
    thread = gettid();
    rig.gate.task()();
  };
  must(rig.lane.post("acme", query, {.label = "query"}));
  ASSERT_TRUE(rig.gate.reached_by(1));
  must(rig.lane.post("acme", nothing));
  EXPECT_EQ(rig.lane.post("acme", nothing).reason(), Reason::key_full);

  const Json executor = only_executor();
  rig.release();
  const Json& task = executor.at("running").at(0);
  EXPECT_EQ(task.at("lane"), "db");
  EXPECT_EQ(task.at("key"), "acme");
  EXPECT_EQ(task.at("label"), "query");
  EXPECT_EQ(task.at("thread"), thread.load());
  EXPECT_EQ(task.at("in_callback"), false);
  const Json& lane = executor.at("lanes").at(0);
  EXPECT_EQ(lane.at("keys"), Json::parse(R"([{"key":"acme","active":1,"pending":1,"refused":1}])"));
  EXPECT_EQ(lane.at("hot_keys").at(0).at("key"), "acme");
}

TEST(Status, KeysStayTextAndStayOutOfTheMetrics) {
  ManualExecutor executor({.partitions = 1, .each = {.fair = true}});
  must(executor.post("secret \"café\" \xFF\x1b[2J", nothing));
  EXPECT_EQ(only_executor().at("lanes").at(0).at("keys").at(0).at("key"),
            "secret \"café\" \uFFFDff\uFFFD1b[2J");
  EXPECT_EQ(prometheus_text().find("secret"), std::string::npos);
}

TEST(Status, ListsTheLaneInTroubleFirstAmongAThousand) {
  ManualExecutor executor({.partitions = 1'000, .each = {.queue_capacity = 1}});
  post_many(executor.lane(900), 2, nothing);
  const Json page = only_executor();
  EXPECT_EQ(page.at("lane_count"), 1'000);
  EXPECT_EQ(page.at("lanes").size(), 64U);
  EXPECT_EQ(page.at("lanes").at(0).at("name"), "partition-900");
  EXPECT_EQ(page.at("lanes").at(0).at("trouble"), "full");
  EXPECT_EQ(page.at("lanes").at(1).at("trouble"), "");
}

TEST(Status, AWideLaneDoesNotHideTheTasksOfAnother) {
  const Rig rig({.lanes = {{.name = "wide", .max_concurrency = 20}, {.name = "narrow"}}});
  rig.occupy(20);
  must(rig.executor.lane("narrow").post(rig.gate.task()));
  ASSERT_TRUE(rig.gate.reached_by(21));
  const Json page = only_executor();
  EXPECT_EQ(page.at("running_count"), 21);
  EXPECT_EQ(page.at("running").size(), 17U);
  EXPECT_EQ(page.at("running").back().at("lane"), "narrow");
}

TEST(Status, SharedWorkersAreHeldOnlyWhileNoneIsIdle) {
  const Rig rig(
      {.lanes = {{.name = "db", .max_concurrency = 2, .workers = 0}}, .shared_workers = 2});
  rig.occupy();
  EXPECT_EQ(rig.executor.stats().shared_workers_held, 0s);
  rig.occupy();
  EXPECT_TRUE(eventually([&] { return rig.executor.stats().shared_workers_held > 0s; }));
  rig.release();
  EXPECT_TRUE(eventually([&] { return rig.executor.stats().shared_workers_held == 0s; }));
}

}  // namespace
}  // namespace bulkhead::test
