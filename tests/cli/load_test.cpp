#include <bulkhead/config.hpp>

#include <gtest/gtest.h>

#include "io/json.hpp"
#include "load/report.hpp"
#include "load/runner.hpp"
#include "load/tables.hpp"
#include "simulation.hpp"
#include "support/outcomes.hpp"
#include "text/format.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

LoadResult run_for_real(const std::string& toml) {
  return run_scenario(scenario_from(toml), [](std::string_view, double) {});
}

TEST(Scenario, HasRoomForManyFractionsInOneList) {
  std::string toml = "tenants = [\n";
  for (int tenant = 0; tenant < 300; ++tenant) {
    toml += "{name = 't" + std::to_string(tenant) + "', rate = 0.5},\n";
  }
  EXPECT_EQ(scenario_from(toml + "]").tenants.size(), 300U);
}

TEST(Scenario, AnErrorNamesTheLineAndTheField) {
  const std::string tenant = "[[tenants]]\nname = 'a'\nrate = 1\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"duration = '1s'", ":1: tenants: a scenario needs"},
      {"duration = '2h'\n" + tenant, ":1: duration: "},
      {"\n[[tenants]]\nrate = 1", ":2: tenants[0].name: "},
      {"[[tenants]]\nname = 'a'", ":1: tenants[0].rate: "},
      {"[[tenants]]\nname = 'a'\nrate = nan", ":3: tenants[0].rate: expected a number"},
      {"[[tenants]]\nname = 'a'\nrate = 9e6", ":3: tenants[0].rate: the scenario would pass"},
      {tenant + "sleep = '1ms'", ":4: tenants[0].sleep: unknown field"},
      {tenant + "start = '3s'", ":4: tenants[0].start: "},
      {tenant + tenant, ":5: tenants[1].name: two tenants"},
      {tenant + "[[lanes]]\nname = 'a'", ":2: tenants[0].name: no lane takes"},
      {tenant + "[each]\nshare = 0", ":5: each.share: "},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(mentions(message_thrown_by<ConfigError>([&] { scenario_from(each.first); }),
                         {"test.toml" + each.second}));
  }
}

TEST(Arrivals, FollowTheRateTheWindowAndTheSeed) {
  Scenario scenario = scenario_from(
      "duration = '4s'\n[[tenants]]\nname = 'a'\ncount = 2\nrate = 1000\nstart = '1s'\nstop = "
      "'3s'");
  const Trace trace = plan_arrivals(scenario);
  EXPECT_EQ(scenario.tenants.at(1).name, "a-2");
  EXPECT_NEAR(static_cast<double>(trace.size()), 4'000, 250);
  EXPECT_TRUE(std::ranges::is_sorted(trace, {}, &Record::arrival));
  EXPECT_GE(trace.front().arrival, 1s);
  EXPECT_LT(trace.back().arrival, 3s);
  EXPECT_EQ(plan_arrivals(scenario).back().arrival, trace.back().arrival);
  ++scenario.seed;
  EXPECT_NE(plan_arrivals(scenario).back().arrival, trace.back().arrival);
}

/// Ten bursts of ten tasks of 10 ms, on one slot with four places.
constexpr const char* bursts = R"(duration = "2s"
partitions = 1
each = {queue_capacity = 4}
[[tenants]]
name = "<script>\u001b[2J"
rate = 50
burst = 10
arrivals = "even"
block = "10ms"
)";

TEST(Summary, CountsLatencyFromTheArrival) {
  const LoadResult result = simulate(scenario_from(bursts));
  const Outcomes& lane = result.runs.at(0).lanes.at(0);
  EXPECT_EQ(lane.offered, 100U);
  EXPECT_EQ(lane.refused, 50U);
  EXPECT_DOUBLE_EQ(lane.p50_seconds, 0.03);
  EXPECT_DOUBLE_EQ(lane.p99_seconds, 0.05);
  const Timeline& timeline = result.runs[0].timelines.at(0);
  EXPECT_EQ(std::ranges::max(timeline.queue_depth), 4);
  EXPECT_DOUBLE_EQ(std::ranges::max(timeline.refusals_per_second), 5 / 0.04);
  EXPECT_EQ(result.observation.lanes.at(0).peak_backlog, 9);
}

TEST(Summary, NamesCannotDriveTheTerminalOrEnterThePage) {
  Scenario scenario = scenario_from(bursts);
  scenario.title = scenario.options.each.name = scenario.tenants[0].name + "\xC2\x9B'";
  const LoadResult result = simulate(scenario);
  for (const std::string& output : {result_text(result), html_report(result), json_text(result)}) {
    EXPECT_EQ(output.find_first_of("\x1b\x9b"), std::string::npos);
  }
  EXPECT_TRUE(mentions(result_text(result), {R"(<script>\x1b[2J)"}));
  EXPECT_TRUE(mentions(html_report(result), {"&#60;script&#62;"}));
  EXPECT_EQ(html_report(result).find("<script"), std::string::npos);
  EXPECT_EQ(parse_load_result(json_text(result), "").title, scenario.title);
}

TEST(Text, WideCharactersLineUpAndANarrowScreenLosesWholeColumns) {
  const Table table{{{"lane", true}, {"n"}}, {{"日本語", "1"}, {"café", "22"}}};
  EXPECT_EQ(table_text(table), "lane     n\n日本語   1\ncafé    22\n");
  EXPECT_EQ(text_lines(table, 9).back(), "café");
  EXPECT_EQ(printable("\"a\\b\" \xFF\u202E\n"),
            R"("a\b" \xff\u202e\n)");  // NOLINT(*-bidirectional)
}

TEST(Text, RoundingHidesNeitherALossNorASurvivor) {
  EXPECT_EQ(percent_text(0.00001), "<0.1%");
  EXPECT_EQ(percent_text(0.99999), "99.9%");
  EXPECT_EQ(number_text(1'234'567), "1,234,567");
  EXPECT_EQ(time_text(0.0009999), "1 ms");
}

TEST(Text, AnExtremeNumberStaysShort) {
  EXPECT_EQ(number_text(1.23e36), "1.2e+36");
  EXPECT_EQ(time_text(1e18), "1e+18 s");
  EXPECT_EQ(time_text(1e-18), "<0.001 us");
}

TEST(Load, ASharedPoolHasAllTheLanesPlacesAndEndlessTasksEndWithTheGrace) {
  const LoadResult result = run_for_real(R"(duration = "10ms"
grace = "0s"
lanes = [{name = "a", queue_capacity = 2, keys = ["stuck"]}, {name = "b", queue_capacity = 3}]
tenants = [{name = "stuck", rate = 2000, arrivals = "even", block = "1h"}]
)");
  EXPECT_EQ(result.runs.at(0).lanes.at(0).dropped, 3U);
  EXPECT_EQ(result.runs.at(0).lanes.at(0).refused, 17U);
  EXPECT_EQ(result.runs.at(1).lanes.at(0).dropped, 7U);
  EXPECT_EQ(result.runs.at(1).lanes.at(0).refused, 13U);
}

TEST(Load, TasksCarryTheirWeightsAndTimeLimits) {
  const LoadResult result = run_for_real(R"(duration = "10ms"
grace = "1m"
compare = []
partitions = 1
tenants = [
  {name = "fine", rate = 300, arrivals = "even", cpu = "1ms"},
  {name = "heavy", rate = 300, arrivals = "even", weight = 2},
  {name = "late", rate = 300, arrivals = "even", deadline = "1ns"},
  {name = "slow", rate = 100, arrivals = "even", block = "20ms", timeout = "1us"},
]
)");
  const std::vector<Outcomes>& tenants = result.runs.at(0).tenants;
  EXPECT_EQ(tenants.at(0).completed, 3U);
  EXPECT_GE(tenants.at(0).p50_seconds, 0.001);
  EXPECT_EQ(tenants.at(1).refused, 3U);
  EXPECT_EQ(tenants.at(2).refused, 3U);
  EXPECT_EQ(tenants.at(3).timed_out, 1U);
}

}  // namespace
}  // namespace bulkhead::test
