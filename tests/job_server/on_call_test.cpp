#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "running_server.hpp"
#include "support/outcomes.hpp"
#include "support/process.hpp"

// What an operator needs during an incident: the command and the alerts, against the example
// server.
namespace bulkhead::test {
namespace {

using Json = nlohmann::json;

constexpr int hang_ms = 60'000;

/// More lanes than get their own series. Key "tenant-i" goes to "lane-i".
std::string many_lanes(const std::string& top_level, const std::string& each_lane) {
  std::ostringstream toml;
  toml << "name = 'jobs'\n" << top_level << '\n';
  for (int lane = 0; lane < 70; ++lane) {
    toml << "[[lanes]]\nname = 'lane-" << lane << "'\nkeys = ['tenant-" << lane << "']\n"
         << each_lane << '\n';
  }
  return toml.str();
}

class OnCall : public testing::Test {
 protected:
  void start(const std::string& toml) { server_.emplace(folder_.write("lanes.toml", toml)); }

  [[nodiscard]] Stream get(const std::string& target, const std::string& headers = "") const {
    return server_->send("GET " + target + " HTTP/1.1\r\nConnection: close\r\n" + headers + "\r\n");
  }

  [[nodiscard]] Stream submit(const std::string& tenant, int sleep_ms) const {
    return get("/work?sleep_ms=" + std::to_string(sleep_ms), "X-Tenant: " + tenant + "\r\n");
  }

  [[nodiscard]] bool is_served(const std::string& tenant) const {
    return submit(tenant, 1).read().starts_with("HTTP/1.1 200");
  }

  /// Sends bursts until 50 tasks have been refused, and waits for the rest to end.
  void flood(const std::string& tenant) const {
    int refused = 0;
    ASSERT_TRUE(eventually([&] {
      std::vector<Stream> burst(60);
      for (Stream& client : burst) {
        client = submit(tenant, 50);
      }
      for (const Stream& client : burst) {
        refused += client.read().starts_with("HTTP/1.1 429") ? 1 : 0;
      }
      return refused >= 50;
    }));
  }

  [[nodiscard]] Finished run(const std::string& command, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"env", "no_proxy=*", BULKHEAD_CLI, command,
                                         "127.0.0.1:" + std::to_string(server_->port())});
    return Process(arguments).wait();
  }

  [[nodiscard]] std::string top() const { return run("top", {"-n", "1"}).out; }

  /// The first table that has `text` in it, or else the last one read.
  [[nodiscard]] std::string top_showing(const std::string& text) const {
    std::string table;
    EXPECT_TRUE(eventually([&] {
      std::this_thread::sleep_for(200ms);  // Each reading starts a program.
      table = top();
      return table.find(text) != std::string::npos;
    })) << text;
    return table;
  }

  /// Has promtool check that the alert fires if the executor's series stay as they are now.
  [[nodiscard]] Finished check_alert(const std::string& name, const Json& alert) const {
    Json series = Json::array();
    std::istringstream lines(get("/metrics").read());
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("bulkhead_executor_")) {
        const std::size_t space = line.rfind(' ');
        series.push_back(
            {{"series", line.substr(0, space)}, {"values", line.substr(space + 1) + "+0x5"}});
      }
    }
    const Json expected{
        {"alertname", name}, {"eval_time", "2m"}, {"exp_alerts", Json::array({alert})}};
    const Json test{
        {"interval", "1m"}, {"input_series", series}, {"alert_rule_test", Json::array({expected})}};
    const Json file{{"rule_files", Json::array({ALERTS})}, {"tests", Json::array({test})}};
    return Process({"promtool", "test", "rules", folder_.write("alerts.yml", file.dump())}).wait();
  }

  TemporaryFolder folder_;
  std::optional<RunningServer> server_;
};

TEST_F(OnCall, TopNamesAFloodingKeyAsText) {
  start("partitions = 1\neach = {fair = true, max_concurrency = 2, queue_capacity = 4}");
  ASSERT_TRUE(is_served("quiet"));
  flood("caf\xC3\xA9\xFF");
  const std::string table = top();
  EXPECT_TRUE(mentions(table, {"Key café\uFFFDff sends", "of partition-0", "refusing"}));
  EXPECT_EQ(table.find("quiet"), std::string::npos);
}

TEST_F(OnCall, AdviseAnswersAHotKeyWithFairnessAndThatCuresIt) {
  start("partitions = 1\neach = {max_concurrency = 2, queue_capacity = 4}");
  ASSERT_TRUE(is_served("quiet"));
  flood("noisy");
  const std::string config = folder_.path("lanes.toml");
  const std::string advised = folder_.path("advised.toml");
  const Finished advice =
      run("advise", {"--check", "--window", "0", "--config", config, "--output", advised});
  EXPECT_EQ(advice.status, 3) << advice.err;
  EXPECT_TRUE(mentions(advice.out, {"Key noisy floods partition-0"}));
  EXPECT_EQ(contents_of(advised),
            "partitions = 1\n\n[each]\nmax_concurrency = 2\nqueue_capacity = 4\nfair = true\n");

  std::filesystem::rename(advised, config);
  const std::string reloaded = server_->signal(SIGHUP);
  std::vector<Stream> hung(10);
  for (Stream& client : hung) {
    client = submit("noisy", hang_ms);
  }
  EXPECT_TRUE(mentions(top_showing("1 active"), {"Key noisy"})) << reloaded;
  EXPECT_TRUE(is_served("quiet"));
}

TEST_F(OnCall, TopNamesAHungTaskInALaneThatStillServes) {
  start(contents_of(JOB_SERVER_SOURCE "/lanes.toml"));
  const Stream hung = submit("acme", hang_ms);
  EXPECT_TRUE(mentions(top_showing("Stuck task"),
                       {"Stuck task in partition-0: key acme, label sleep, for ", " on thread "}));
  EXPECT_TRUE(is_served("quiet"));

  const Json reading = Json::parse(run("top", {"-n", "1", "--json"}).out);
  EXPECT_EQ(reading.at("lanes").at(0).at("state"), "stuck");
  const Json& task = reading.at("culprits").at(0);
  EXPECT_EQ(task.at("key"), "acme");
  EXPECT_GT(task.at("age_seconds"), 3);
  EXPECT_TRUE(
      mentions(contents_of("/proc/" + task.at("thread").dump() + "/cmdline"), {JOB_SERVER}));
}

TEST_F(OnCall, EveryToolSaysWhenFoldedLanesHoldAllTheSharedWorkers) {
  start(many_lanes("shared_workers = 2", "workers = 0"));
  const Stream first = submit("tenant-68", hang_ms);
  const Stream second = submit("tenant-69", hang_ms);
  const std::string headline = "Stuck tasks hold every shared worker";
  EXPECT_TRUE(mentions(top_showing(headline), {"in lane-68: key tenant-68", "in lane-69: key"}));
  const Stream victim = submit("tenant-0", 1);
  EXPECT_TRUE(mentions(top_showing("starved"), {"lane-0   starved"}));

  const Finished advice = run("advise", {"--check", "--window", "10ms"});
  EXPECT_EQ(advice.status, 3) << advice.err;
  EXPECT_TRUE(mentions(advice.out, {headline, "Lane lane-68 is stuck", "Lane lane-69 is stuck"}));

  const Finished alert = check_alert(
      "BulkheadSharedWorkersStuck",
      {{"exp_labels", {{"executor", "jobs"}, {"severity", "critical"}}},
       {"exp_annotations", {{"summary", headline + " of jobs: bulkhead top names them"}}}});
  EXPECT_EQ(alert.status, 0) << alert.out << alert.err;
}

TEST_F(OnCall, AFoldedLaneThatRefusesIsNamed) {
  start(many_lanes("", "queue_capacity = 1"));
  flood("tenant-69");
  EXPECT_EQ(get("/metrics").read().find("lane-69"), std::string::npos);
  EXPECT_TRUE(mentions(top(), {"Folded lane lane-69 is", "Key tenant-69 sends 100%"}));
  EXPECT_TRUE(mentions(run("advise", {"--window", "0", "--json"}).out, {"Folded lane lane-69 is"}));
}

}  // namespace
}  // namespace bulkhead::test
