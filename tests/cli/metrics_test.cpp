#include <gtest/gtest.h>

#include <sstream>

#include "advise/observe_server.hpp"
#include "extremes.hpp"
#include "io/json.hpp"
#include "metrics/exposition.hpp"
#include "metrics/interval.hpp"
#include "server_stats.hpp"
#include "support/outcomes.hpp"
#include "support/process.hpp"
#include "top/view.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

Scrape scraped(const Stats& stats) { return parse_metrics(prometheus_text({stats}), "url"); }

std::vector<std::string> sample_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with('#')) {
      lines.push_back(line + "\n");
    }
  }
  return lines;
}

std::string joined(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += line;
  }
  return text;
}

/// `text` with the first `from` changed to `to`.
std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Metrics, ReadBackAsTheyWereExported) {
  const std::string text = metrics_after(3);
  const ScrapedExecutor executor =
      parse_metrics("other_total{a=\"b\"} 1\nbulkhead_of_the_host 2\n" + text, "url").at(0);
  EXPECT_EQ(executor.lanes.at(0).partitions, 1);
  EXPECT_TRUE(prometheus_text({stats_of(executor)}) == text);
}

TEST(Metrics, ASampleMayHaveSpacesATrailingCommaAndATimestamp) {
  const Sample sample = parse_sample("name { a = \"x\\\\}\" , b=\"\", } +1e3 1700000000\r");
  EXPECT_EQ(sample.labels.at("a"), "x\\}");
  EXPECT_EQ(sample.value, 1'000);
}

TEST(Metrics, AMalformedReplyIsAnErrorAndNeverAGuess) {
  const std::string whole = metrics_after(1);
  const std::string series = R"(bulkhead_tasks_active{executor="api",lane="db")";
  std::string many_labels;
  for (int label = 0; label < 63; ++label) {
    many_labels += ",l" + std::to_string(label) + "=\"\"";
  }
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
      {series + "} +Inf", "from 0 to 1e+18, not inf"},
      {series + "} 1,5", "expected a number"},
      {series + many_labels + "} 1", "64 labels"},
      {replaced(whole, "le=\"2e-06\"} 0", "le=\"2e-06\"} 7"), "counts fewer"},
      {replaced(whole, "le=\"2e-06\"", "le=\"1e-06\""), "twice"},
      {replaced(whole, "le=\"2e-06\"", "le=\"3e-06\""), "not the bound"},
      {replaced(whole, "le=\"2e-06\"", "le=\"NaN\""), "not the bound"},
      {replaced(whole, "reason=\"no_slot\"", "reason=\"queue_full\""), "twice"},
      {replaced(whole, "\nbulkhead_run_seconds_bucket", "\n#"), "a bucket is missing"},
      {replaced(whole, "\nbulkhead_run_seconds_sum", "\n#"), "bulkhead_run_seconds_sum is missing"},
      {replaced(whole, "\nbulkhead_executor_uptime", "\n#"), "uptime_seconds is missing"},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(
        mentions(message_thrown_by<std::runtime_error>([&] { parse_metrics(each.first, "url"); }),
                 {"url: ", each.second}));
  }
}

TEST(Metrics, TheOrderOfTheLinesDoesNotMatter) {
  const auto top = [](const std::string& later) {
    return json_text(view_of(since(scraped(server_after(5)), parse_metrics(later, "url"))));
  };
  const std::string expected = top(metrics_after(7));
  std::vector<std::string> lines = sample_lines(metrics_after(7));
  std::reverse(lines.begin(), lines.end());
  EXPECT_EQ(top(joined(lines)), expected);
  std::sort(lines.begin(), lines.end());
  EXPECT_EQ(top("\xEF\xBB\xBF" + joined(lines)), expected);
}

TEST(Metrics, ASumOfCenturiesStillGivesAnInterval) {
  Stats before = server_after(5);
  Stats after = server_after(7);
  before.lanes[1].run_time.sum = 2e10s;
  after.lanes[1].run_time.sum = 2e10s + 4s;
  EXPECT_EQ(since(scraped(before), scraped(after)).at(0).lanes.at(1).run_time.sum, 4s);
}

TEST(Metrics, NoExtremeNumberGivesInfOrNan) {
  std::vector<std::string> lines = sample_lines(contents_of(VERSION1 "metrics.txt"));
  int accepted = 0;
  for (std::string& line : lines) {
    if (line.find("le=") != std::string::npos && line.find("+Inf") == std::string::npos) {
      continue;
    }
    const std::string original = line;
    for (const char* number : extreme_numbers) {
      line = original.substr(0, original.rfind(' ') + 1) + number + "\n";
      Scrape scrape;
      try {
        scrape = parse_metrics(joined(lines), "url");
      } catch (const std::runtime_error&) {
        continue;
      }
      ++accepted;
      expect_plain_numbers(table_text(view_table(view_of(scrape))) + json_text(view_of(scrape)) +
                           all_advice_on(observe(scrape.at(0))));
    }
    line = original;
  }
  EXPECT_GT(accepted, 100);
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

TEST(Metrics, CarryWhatTheOverloadAdviceNeeds) {
  Stats stats = server_after(5);
  LaneStats& db = stats.lanes[1];
  db.fair = true;
  db.limit = db.min_concurrency = 1;
  db.target_wait = 50ms;
  db.max_bytes = 9'000;
  db.bytes_in_use = 7'000;
  db.refused_by[Reason::key_full] = 10;
  db.refused_by[Reason::overloaded] = 20;
  db.refused_by[Reason::over_budget] = 30;
  db.queue_wait.add(2s);
  const LaneLoad lane = observe(scraped(stats).at(0), scraped(server_after(1)).at(0)).lanes.at(1);
  EXPECT_TRUE(lane.is_fair && lane.has_target_wait && lane.is_adaptive);
  EXPECT_EQ(lane.limit, 1);
  EXPECT_EQ(lane.max_bytes, 9'000);
  EXPECT_EQ(lane.bytes_each, 1'000);
  EXPECT_EQ(lane.key_refused, 10);
  EXPECT_EQ(lane.refused, 1'520);
  EXPECT_EQ(lane.over_budget, 30);
  EXPECT_EQ(lane.wait_seconds, 2);
  EXPECT_NEAR(lane.usual_run_seconds, 0.02, 1e-9);
  EXPECT_EQ(view_of(scraped(stats)).at(0).limit, 1);
}

TEST(Top, NamesAFoldedLaneOnlyWhileItLosesTasks) {
  const auto reading = [](int seconds, int stopped_after) {
    Stats stats = server_after(std::min(seconds, stopped_after));
    stats.uptime = std::chrono::seconds(seconds);
    Scrape scrape = parse_metrics(prometheus_text({stats}, {.max_lanes = 1}), "url");
    scrape[0].status.lanes = {{.name = "db",
                               .trouble = "lost_tasks",
                               .refused = stats.lanes[1].refused,
                               .hot_keys = {{"a\x1b[2J", 0.9}, {"b", 0.1}}}};
    return scrape;
  };
  const std::vector<Culprit> culprits = culprits_in(since(reading(1, 2), reading(2, 2)).at(0));
  ASSERT_EQ(culprits.size(), 2U);
  EXPECT_TRUE(mentions(culprits[0].text, {"Folded lane db is losing tasks", "300 lost"}));
  EXPECT_EQ(culprits[1].text, "Key a\\x1b[2J sends 90% of the tasks of db.");
  EXPECT_TRUE(culprits_in(since(reading(2, 2), reading(3, 2)).at(0)).empty());
}

TEST(Top, NamesALanesOldestTaskEvenIfSuchTimesAreUsualThere) {
  ScrapedExecutor executor;
  executor.status.running = {{"batch", "acme", "export", 40, 7, true},
                             {"batch", "beta", "export", 30, 8},
                             {"web", "acme", "page", 2, 9}};
  const std::vector<Culprit> culprits = culprits_in(executor);
  ASSERT_EQ(culprits.size(), 1U);
  EXPECT_EQ(culprits[0].text,
            "Long callback in batch: key acme, label export, for 40 s on thread 7.");
}

TEST(Top, APageThatIsNotAStatusPageIsAnError) {
  for (const char* page : {"<html>", "[]", R"({"executors":[{"name":1}]})"}) {
    EXPECT_TRUE(mentions(message_thrown_by<std::runtime_error>([&] { parse_status(page, "url"); }),
                         {"url: not a bulkhead status page"}));
  }
}

TEST(Top, AStuckLaneIsWorseThanARefusingOne) {
  Stats stats = server_after(60);
  stats.lanes[0].oldest_running = 30s;
  EXPECT_EQ(view_of(scraped(stats)).at(0).state, "stuck");
}

}  // namespace
}  // namespace bulkhead::test
