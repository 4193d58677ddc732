#include <bulkhead/config.hpp>

#include <gtest/gtest.h>

#include <algorithm>

#include "io/json.hpp"
#include "load/dependency.hpp"
#include "load/report.hpp"
#include "load/runner.hpp"
#include "load/tables.hpp"
#include "load/trace.hpp"
#include "simulation.hpp"
#include "support/outcomes.hpp"
#include "text/format.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

TEST(Scenario, HasRoomForManyFractionsInOneList) {
  std::string toml = "tenants = [\n";
  for (int tenant = 0; tenant < 300; ++tenant) {
    toml += "{name = 't" + std::to_string(tenant) + "', rate = 0.5},\n";
  }
  EXPECT_EQ(scenario_from(toml + "]").tenants.size(), 300U);
}

TEST(Scenario, AnErrorNamesTheLineAndTheField) {
  const std::string tenant = "[[tenants]]\nname = 'a'\nrate = 1\n";
  const std::string database = "[[dependencies]]\nname = 'db'\n";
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
      {tenant + "key = ''", ":4: tenants[0].key: must have"},
      {tenant + "key = 'b'\n[[lanes]]\nname = 'a'\nkeys = ['a']", ":4: tenants[0].key: no lane"},
      {tenant + "dependency = 'db'", ":4: tenants[0].dependency: no [[dependencies]] table"},
      {tenant + "dependency = 'db'\n" + database, ":1: tenants[0].block: "},
      {tenant + database + database, ":7: dependencies[1].name: "},
      {tenant + database + "speed = 0", ":6: dependencies[0].speed: "},
      {tenant + database + "changes = [{speed = 2}]", ":6: dependencies[0].changes[0].at: "},
      {tenant + database + "changes = [{at = '2s'}]", ":6: dependencies[0].changes[0].at: "},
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
  scenario.tenants[0].label = scenario.title;
  scenario.options.each.fair = true;  // For the table of refusals.
  const LoadResult result = simulate(scenario);
  for (const std::string& output : {result_text(result), html_report(result), json_text(result)}) {
    EXPECT_EQ(output.find_first_of("\x1b\x9b"), std::string::npos);
  }
  EXPECT_TRUE(mentions(result_text(result), {R"(<script>\x1b[2J)", "label", "refused as"}));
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

TEST(Dependency, SlowsBeyondItsBestConcurrencyAndChangesOnTime) {
  const Scenario scenario = scenario_from(R"(
tenants = [{name = "a", rate = 1, block = "10ms", dependency = "db"}]
[[dependencies]]
name = "db"
best_concurrency = 2
congestion = 1
changes = [{at = "1s", speed = 0.5}, {at = "1.5s", best_concurrency = 8}]
)");
  const Tenant& tenant = scenario.tenants.at(0);
  DependencyCalls calls(scenario.dependencies);
  for (const Time expected : {10'000us, 10'000us, 22'500us, 40'000us}) {
    EXPECT_EQ(calls.begin(tenant, 999ms), expected);
  }
  calls.end(tenant);
  EXPECT_EQ(calls.begin(tenant, 1s), 80ms);
  EXPECT_EQ(calls.begin(tenant, 1500ms), 20ms);
}

LoadResult simulate_shipped(const std::string& name) {
  return simulate(read_scenario(config::Value::load(SCENARIOS + name + ".toml")));
}

TEST(Simulation, GivesTheSameResultEveryTime) {
  for (const char* name : {"noisy-neighbours", "overload"}) {
    EXPECT_TRUE(json_text(simulate_shipped(name)) == json_text(simulate_shipped(name))) << name;
  }
}

TEST(Simulation, OnlyFairLanesSpareEveryQuietTenant) {
  const LoadResult result = simulate_shipped("noisy-neighbours");
  std::vector<std::string> outcomes;
  for (const cli::Run& run : result.runs) {
    const auto is_hurt = [](const Outcomes& tenant) {
      return tenant.name.starts_with("customer") &&
             (tenant.refused > 0 || tenant.p99_seconds > 0.02);
    };
    outcomes.push_back(run.name + ": " +
                       std::to_string(std::ranges::count_if(run.tenants, is_hurt)));
  }
  EXPECT_EQ(outcomes,
            (std::vector<std::string>{"fair lanes: 0", "plain lanes: 4", "one shared pool: 6"}));
}

TEST(Simulation, OverloadControlKeepsGoodput) {
  const LoadResult result = simulate_shipped("overload");
  EXPECT_GT(result.runs.at(0).total.goodput_per_second,
            2 * result.runs.at(1).total.goodput_per_second);
  EXPECT_LT(std::ranges::min(result.runs[0].timelines.at(0).limit), 16);
  EXPECT_EQ(std::ranges::min(result.runs[1].timelines.at(0).limit), 64);
  EXPECT_TRUE(mentions(result_text(result), {"goodput/s", "overloaded"}));
  EXPECT_TRUE(
      mentions(html_report(result), {"Goodput over time", "Limit over time", "overloaded"}));
}

/// One lane, to which each tenant sends one burst at once. `lane` and `tenants` are TOML.
LoadResult simulate_one_burst(const std::string& lane, const std::string& tenants,
                              const std::string& more = "") {
  Scenario scenario = scenario_from("duration = '1s'\ncompare = []\npartitions = 1\neach = {" +
                                    lane + "}\ntenants = [" + tenants + "]\n" + more);
  for (Tenant& tenant : scenario.tenants) {
    tenant.even = true;
    tenant.stop = 1ns;
  }
  return simulate(scenario);
}

double slowest(const LoadResult& result, std::size_t tenant = 0) {
  return result.runs.at(0).tenants.at(tenant).p99_seconds;
}

TEST(Simulation, StreamsOfOneKeyKeepTheirPrioritiesAndStrands) {
  const std::string stream = "{key = 'k', rate = 1, burst = 3, block = '10ms', ";
  const LoadResult ranked = simulate_one_burst(
      "fair = true", stream + "name = 'low'}, " + stream + "name = 'high', priority = 1}");
  EXPECT_DOUBLE_EQ(slowest(ranked, 0), 0.06);
  EXPECT_DOUBLE_EQ(slowest(ranked, 1), 0.04);
  EXPECT_EQ(ranked.observation.lanes.at(0).hot_key, "k");
  const std::string wide = "fair = true, max_concurrency = 16";
  EXPECT_DOUBLE_EQ(slowest(simulate_one_burst(wide, stream + "name = 'a'}")), 0.01);
  EXPECT_DOUBLE_EQ(slowest(simulate_one_burst(wide, stream + "name = 'a', strand = 7}")), 0.03);
}

TEST(Simulation, ATaskThatATimerStartsEndsOnTime) {
  EXPECT_NEAR(slowest(simulate_one_burst(
                  "", "{name = 'a', rate = 1, burst = 3, block = '1ms', delay = '105ms'}")),
              0.108, 1e-6);
}

TEST(Simulation, GoodputLeavesOutWhatMissedItsGoal) {
  const Outcomes total =
      simulate_one_burst("",
                         "{name = 'a', rate = 1, burst = 9, block = '10ms', latency_goal = '40ms'}")
          .runs.at(0)
          .total;
  EXPECT_EQ(total.per_second, 9);
  EXPECT_EQ(total.goodput_per_second, 4);
}

TEST(Simulation, ATaskNeedsAWorkerAsWellAsSlots) {
  const std::string lane = "max_concurrency = 6, workers = 1";
  const std::string tenant = "{name = 'a', rate = 1, burst = 6, block = '10ms'}";
  EXPECT_DOUBLE_EQ(slowest(simulate_one_burst(lane, tenant)), 0.06);
  EXPECT_DOUBLE_EQ(slowest(simulate_one_burst(lane, tenant, "shared_workers = 2")), 0.02);
}

TEST(Simulation, ATaskThatOverrunsHoldsUpItsLaneUnlessASpareStandsIn) {
  for (const std::string limit : {"timeout", "deadline"}) {
    const std::string tenants = "{name = 'slow', rate = 1, block = '50ms', " + limit +
                                " = '10ms'}, {name = 'next', rate = 1}";
    const LoadResult result = simulate_one_burst("", tenants);
    EXPECT_EQ(result.runs.at(0).tenants.at(0).timed_out, 1U);
    EXPECT_DOUBLE_EQ(slowest(result, 1), 0.05);
    EXPECT_NEAR(slowest(simulate_one_burst("spare_workers = 1", tenants), 1), 0.01, 1e-6);
  }
}

/// What must hold in real time and in simulated time alike.
class Load : public testing::TestWithParam<RunMode> {
 protected:
  static LoadResult run(const std::string& toml) {
    return run_scenario(scenario_from(toml), GetParam(), [](std::string_view, double) {});
  }
};

INSTANTIATE_TEST_SUITE_P(Clocks, Load, testing::Values(RunMode::real_time, RunMode::simulated),
                         [](const auto& mode) {
                           return mode.param == RunMode::simulated ? "Simulated" : "Real";
                         });

TEST_P(Load, RefusalsAreCountedByReasonAndSaved) {
  const LoadResult ran = run(R"(duration = "10ms"
grace = "0s"
compare = ["plain_lanes", "no_overload_control"]
lanes = [
  {name = "fair", keys = ["flood", "ordered"], per_key = {queue_capacity = 2}},
  {name = "small", keys = ["upload"], max_bytes = 1000},
  {name = "plain", keys = ["ranked"]},
]
tenants = [
  {name = "flood", rate = 1000, arrivals = "even", delay = "1h", join = true},
  {name = "ordered", rate = 100, arrivals = "even", strand = 1},
  {name = "upload", rate = 1000, arrivals = "even", block = "1h", bytes = 400},
  {name = "ranked", rate = 1000, arrivals = "even", priority = 1},
]
)");
  EXPECT_TRUE(mentions(result_text(parse_load_result(json_text(ran), "")),
                       {"lanes: 26 refused (8 key_full, 10 bad_option, 8 over_budget)",
                        "plain lanes: 8 refused (over_budget)",
                        "without overload control: 18 refused (8 key_full, 10 bad_option)"}));
}

TEST_P(Load, ATaskBlocksForAsLongAsItsDependencyTakes) {
  const LoadResult result = run(R"(duration = "10ms"
grace = "1m"
compare = []
dependencies = [{name = "db", speed = 0.05}]
tenants = [{name = "a", rate = 100, arrivals = "even", cpu = "1ms", block = "1ms", dependency = "db"}]
)");
  EXPECT_GE(slowest(result), 0.021);
}

TEST_P(Load, ASharedPoolHasAllTheLanesPlacesAndEndlessTasksEndWithTheGrace) {
  const LoadResult result = run(R"(duration = "10ms"
grace = "0s"
lanes = [{name = "a", queue_capacity = 2, keys = ["stuck"]}, {name = "b", queue_capacity = 3}]
tenants = [{name = "stuck", rate = 2000, arrivals = "even", block = "1h"}]
)");
  EXPECT_EQ(result.runs.at(0).lanes.at(0).dropped, 3U);
  EXPECT_EQ(result.runs.at(0).lanes.at(0).refused, 17U);
  EXPECT_EQ(result.runs.at(1).lanes.at(0).dropped, 7U);
  EXPECT_EQ(result.runs.at(1).lanes.at(0).refused, 13U);
}

TEST_P(Load, TasksCarryTheirWeightsAndTimeLimits) {
  const LoadResult result = run(R"(duration = "10ms"
grace = "1m"
compare = []
partitions = 1
tenants = [
  {name = "fine", rate = 300, arrivals = "even", cpu = "1ms"},
  {name = "heavy", rate = 300, arrivals = "even", weight = 2},
  {name = "late", rate = 300, arrivals = "even", block = "1ms", deadline = "1ns"},
  {name = "slow", rate = 100, arrivals = "even", block = "20ms", timeout = "1us"},
]
)");
  const std::vector<Outcomes>& tenants = result.runs.at(0).tenants;
  EXPECT_EQ(tenants.at(0).completed, 3U);
  EXPECT_GE(tenants.at(0).p50_seconds, 0.001);
  EXPECT_EQ(tenants.at(1).refused, 3U);
  EXPECT_EQ(tenants.at(2).completed, 0U);
  EXPECT_EQ(tenants.at(3).timed_out, 1U);
}

}  // namespace
}  // namespace bulkhead::test
