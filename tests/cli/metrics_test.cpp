#include <gtest/gtest.h>

#include "metrics/exposition.hpp"
#include "server_stats.hpp"
#include "support/outcomes.hpp"
#include "top/view.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

Scrape scraped(const Stats& stats) { return parse_metrics(prometheus_text({stats}), "url"); }

TEST(Metrics, ReadBackAsTheyWereExported) {
  const std::string text = metrics_after(3);
  const ScrapedExecutor executor =
      parse_metrics("other_total{a=\"b\"} 1\nbulkhead_of_the_host 2\n" + text, "url").at(0);
  EXPECT_EQ(executor.lanes.at(0).partitions, 1);
  const Stats rebuilt{.name = executor.name,
                      .lanes = {executor.lanes.begin(), executor.lanes.end()},
                      .partitions = static_cast<std::size_t>(executor.partitions),
                      .uptime = std::chrono::seconds(static_cast<int>(executor.seconds))};
  EXPECT_TRUE(prometheus_text({rebuilt}) == text);
}

TEST(Metrics, ASampleMayHaveSpacesATrailingCommaAndATimestamp) {
  const Sample sample = parse_sample("name { a = \"x\\\\}\" , b=\"\", } +1e3 1700000000\r").value();
  EXPECT_EQ(sample.labels.at("a"), "x\\}");
  EXPECT_EQ(sample.value, 1'000);
}

TEST(Metrics, AMalformedReplyIsAnErrorAndNeverAGuess) {
  const std::string whole = metrics_after(1);
  const std::string series = R"(bulkhead_tasks_active{executor="api",lane="db")";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "no bulkhead metrics"},
      {"<html>Sign in</html>", "no bulkhead metrics"},
      {"\n" + series + "} many", "line 2"},
      {series + "} NaN", "line 1"},
      {series + "} -1", "line 1"},
      {series + " 1", "line 1"},
      {series + ",le=\"1} 1", "line 1"},
      {whole.substr(0, whole.rfind('\n', whole.size() - 2)), "cut short"},
      {whole.substr(0, whole.find("# HELP bulkhead_lane_is")), "cut short"},
      {whole + whole, "twice"},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(
        mentions(message_thrown_by<std::runtime_error>([&] { parse_metrics(each.first, "url"); }),
                 {"url: ", each.second}));
  }
}

TEST(Top, ShowsRatesOverTheLastIntervalWorstFirst) {
  Stats later = server_after(7);
  later.lanes[1].completed += 20;
  const std::vector<LaneView> lanes = view_of(since(scraped(server_after(5)), scraped(later)));
  EXPECT_EQ(lanes.at(0).state, "refusing");
  EXPECT_EQ(lanes[0].completed_per_second, 110);
  EXPECT_EQ(lanes[0].refused_per_second, 300);
  EXPECT_GT(lanes[0].run_p99_seconds, 0.016);
  EXPECT_LT(lanes[0].run_p99_seconds, 0.033);
  EXPECT_EQ(lanes.at(1).state, "idle");
}

TEST(Top, StartsAgainWhenTheServerRestarts) {
  const Scrape restarted = since(scraped(server_after(9)), scraped(server_after(2)));
  EXPECT_EQ(view_of(restarted).at(0).refused_per_second, 300);
}

TEST(Top, AStuckLaneIsWorseThanARefusingOne) {
  Stats stats = server_after(60);
  stats.lanes[0].pending = 1;
  stats.lanes[0].oldest_running = 30s;
  EXPECT_EQ(view_of(scraped(stats)).at(0).state, "stuck");
}

}  // namespace
}  // namespace bulkhead::test
