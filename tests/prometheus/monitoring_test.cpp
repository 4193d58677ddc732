#include <bulkhead/prometheus.hpp>

#include <gtest/gtest.h>
#include <prometheus/exposer.h>
#include <nlohmann/json.hpp>

#include <set>

#include "awkward_names.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

constexpr const char* alerts_file = SOURCE_ROOT "/tools/monitoring/alerts.yml";

/// Every word that starts with "bulkhead_".
std::set<std::string> series_named_in(const std::string& text) {
  std::set<std::string> names;
  for (auto at = text.find("bulkhead_"); at != std::string::npos;
       at = text.find("bulkhead_", at + 1)) {
    const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at);
    names.insert(text.substr(at, end - at));
  }
  return names;
}

/// With Grafana's variables filled in.
std::vector<std::string> dashboard_queries() {
  const auto dashboard =
      nlohmann::json::parse(contents_of(SOURCE_ROOT "/tools/monitoring/dashboard.json"));
  const std::vector<std::pair<std::string, std::string>> variables{
      {"$executor", ".*"}, {"$lane", ".*"}, {"$__rate_interval", "1m"}};
  std::vector<std::string> queries;
  for (const auto& panel : dashboard.at("panels")) {
    for (const auto& target : panel.at("targets")) {
      std::string& query = queries.emplace_back(target.at("expr"));
      for (const auto& [name, value] : variables) {
        for (auto at = query.find(name); at != std::string::npos; at = query.find(name)) {
          query.replace(at, name.size(), value);
        }
      }
    }
  }
  return queries;
}

/// A real Prometheus on loopback, which scrapes one port.
class PrometheusServer {
 public:
  explicit PrometheusServer(int target)
      : process_({"prometheus", "--web.listen-address=127.0.0.1:0",
                  "--storage.tsdb.path=" + folder_.path("data"),
                  "--config.file=" + folder_.write("prometheus.yml", configuration(target))}) {
    if (!eventually([&] { return mentions(process_.err(), {"Server is ready", "TLS is"}); })) {
      throw std::runtime_error("Prometheus did not start: " + process_.err());
    }
    const std::string log = process_.err();
    const std::string host = "127.0.0.1:";
    const std::size_t port = log.find(host, log.find("Listening on")) + host.size();
    url_ = "http://" + host + std::to_string(std::stoi(log.substr(port)));
  }

  /// One line for each series of the answer.
  [[nodiscard]] std::string query(const std::string& expression) const {
    const Finished answer = Process({"promtool", "query", "instant", url_, expression}).wait();
    EXPECT_EQ(answer.status, 0) << expression << '\n' << answer.err;
    return answer.out;
  }

 private:
  static std::string configuration(int target) {
    return "global: {scrape_interval: 1s}\n"
           "scrape_configs: [{job_name: test, static_configs: [{targets: ['127.0.0.1:" +
           std::to_string(target) + "']}]}]\n";
  }

  TemporaryFolder folder_;
  Process process_;
  std::string url_;
};

TEST(Monitoring, PrometheusScrapesAnExposerAndAnswersEveryDashboardQuery) {
  const Rig rig(with_awkward_names({.name = "api", .lanes = {{.name = "db"}}}));
  post_many(rig.lane, 7, nothing);
  rig.release();
  const auto collectable = std::make_shared<PrometheusCollectable>();
  prometheus::Exposer exposer("127.0.0.1:0", 1);
  exposer.RegisterCollectable(collectable);

  const PrometheusServer server(exposer.GetListeningPorts().front());
  // A rate needs two scrapes.
  ASSERT_TRUE(eventually([&] {
    std::this_thread::sleep_for(250ms);  // Each question starts a program.
    return mentions(server.query("rate(bulkhead_executor_uptime_seconds[1m])"), {"=>"});
  }));
  EXPECT_TRUE(mentions(server.query(R"(bulkhead_tasks_completed_total{lane="db"})"), {"=> 7 @"}));
  EXPECT_TRUE(mentions(server.query("count(bulkhead_tasks_active)"),
                       {"=> " + std::to_string(rig.executor.lane_count()) + " @"}));
  EXPECT_TRUE(
      mentions(server.query(R"(bulkhead_tasks_active{lane="say \"hi\"\\\n"})"), {"=> 0 @"}));

  const std::vector<std::string> queries = dashboard_queries();
  ASSERT_FALSE(queries.empty());
  for (const std::string& query : queries) {
    EXPECT_TRUE(mentions(server.query(query), {R"(lane="db")"})) << query;
  }
}

TEST(Monitoring, AlertRulesPassTheirTests) {
  const Finished tests =
      Process({"promtool", "test", "rules", SOURCE_ROOT "/tools/monitoring/alerts_test.yml"})
          .wait();
  EXPECT_EQ(tests.status, 0) << tests.out << tests.err;
}

TEST(Monitoring, AlertsUseRealSeriesAndTheReferenceListsThemAll) {
  const Executor executor;
  std::set<std::string> exported;
  for (const prometheus::MetricFamily& family : PrometheusCollectable().Collect()) {
    exported.insert(family.name);
  }
  for (const std::string& name : series_named_in(contents_of(alerts_file))) {
    EXPECT_TRUE(exported.contains(name)) << name;
  }
  EXPECT_EQ(series_named_in(contents_of(SOURCE_ROOT "/docs/metrics.md")), exported);
}

}  // namespace
}  // namespace bulkhead::test
