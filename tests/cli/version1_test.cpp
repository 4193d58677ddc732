#include <bulkhead/prometheus.hpp>

#include <gtest/gtest.h>

#include <sstream>

#include "command.hpp"
#include "io/json.hpp"
#include "load/scenario.hpp"
#include "server_stats.hpp"

// The files in version1/ come from the first version of each format. Users have files like them, so
// they must always open: never edit or regenerate them.
namespace bulkhead::test {
namespace {

using namespace cli;

TEST(Version1, AScenarioOpensWhole) {
  const Scenario scenario = read_scenario(config::Value::load(VERSION1 "scenario.toml"));
  EXPECT_EQ(scenario.title, "Every field");
  EXPECT_EQ(scenario.duration, 200ms);
  EXPECT_EQ(scenario.grace, 1s);
  EXPECT_EQ(scenario.seed, 7);
  EXPECT_EQ(scenario.compare, std::vector{Comparison::shared_pool});
  EXPECT_EQ(scenario.options.partitions, 1);
  EXPECT_EQ(scenario.options.each.queue_capacity, 4);
  ASSERT_EQ(scenario.tenants.size(), 2U);
  const Tenant& tenant = scenario.tenants[1];
  EXPECT_EQ(tenant.name, "shop-2");
  EXPECT_EQ(tenant.rate, 400);
  EXPECT_EQ(tenant.burst, 10);
  EXPECT_TRUE(tenant.even);
  EXPECT_EQ(tenant.start, 10ms);
  EXPECT_EQ(tenant.stop, 190ms);
  EXPECT_EQ(tenant.cpu, 50us);
  EXPECT_EQ(tenant.block, 5ms);
  EXPECT_EQ(tenant.weight, 1);
  EXPECT_EQ(tenant.max_wait, 100ms);
  EXPECT_EQ(tenant.timeout, 1s);
  EXPECT_EQ(tenant.deadline, 2s);
}

TEST(Version1, ALoadResultOpensWhole) {
  const std::string saved = contents_of(VERSION1 "result.json");
  const std::string rewritten = json_text(parse_load_result(saved, "result.json"));
  // Every name and value comes back in order. A later version may put new fields between them.
  std::size_t at = 0;
  for (std::size_t start = 0, end = 0; start < saved.size(); start = end + 1) {
    end = saved.find_first_of("{}[],\n", start);
    const std::string part = saved.substr(start, end - start);
    at = rewritten.find(part, at);
    ASSERT_NE(at, std::string::npos) << part;
    at += part.size();
  }
  EXPECT_TRUE(mentions(command({"advise", VERSION1 "result.json"}).out, {"105 of 140 tasks"}));
}

TEST(Version1, MetricsOpenWhole) {
  const std::string saved = contents_of(VERSION1 "metrics.txt");
  const ScrapedExecutor executor = parse_metrics(saved, "metrics.txt").at(0);
  const std::string rewritten = prometheus_text({stats_of(executor)});
  std::istringstream lines(saved);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_TRUE(line.starts_with('#') || rewritten.find(line + "\n") != std::string::npos) << line;
  }
  EXPECT_TRUE(mentions(command({"advise", VERSION1 "metrics.txt"}).out, {"62 of 100 tasks"}));
}

}  // namespace
}  // namespace bulkhead::test
