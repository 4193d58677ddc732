#include <bulkhead/config.hpp>

#include <gtest/gtest.h>

#include "advise/changes.hpp"
#include "simulation.hpp"
#include "support/outcomes.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

std::string kinds_in(const Advice& advice) {
  std::string kinds;
  for (const Finding& finding : advice.findings) {
    kinds += (kinds.empty() ? "" : " ") + finding.kind;
  }
  return kinds;
}

struct Trial {
  cli::Run before;
  Advice advice;
  cli::Run after;
  Advice advice_after;
};

/// Simulates a shipped scenario, applies the advice, and simulates it again with other arrivals.
Trial try_advice_on(const std::string& name) {
  Scenario scenario = read_scenario(config::Value::load(SCENARIOS + name + ".toml"));
  const LoadResult before = simulate(scenario);
  const Advice advice = advise(before.observation);
  scenario.options = parse_options(changed_toml(scenario.options, advice));
  ++scenario.seed;
  const LoadResult after = simulate(scenario);
  return {before.runs.front(), advice, after.runs.front(), advise(after.observation)};
}

TEST(Advice, CuresLanesThatAreTooSmall) {
  const Trial trial = try_advice_on("too-small");
  EXPECT_EQ(kinds_in(trial.advice), "too_small too_small");
  EXPECT_LT(trial.after.total.refused * 10, trial.before.total.refused);
  EXPECT_EQ(trial.advice.lanes.at(1).to.workers, 4) << "bursts need a queue, and no more threads";
  EXPECT_EQ(kinds_in(trial.advice_after), "");
}

TEST(Advice, CuresLanesThatAreTooLarge) {
  const Trial trial = try_advice_on("too-large");
  EXPECT_EQ(kinds_in(trial.advice), "too_large too_large");
  EXPECT_LT((trial.after.threads - trial.after.busy_threads) * 10,
            trial.before.threads - trial.before.busy_threads);
  EXPECT_EQ(trial.after.total.refused, 0U);
  EXPECT_EQ(kinds_in(trial.advice_after), "");
}

TEST(Advice, AnswersAHotKeyWithFairnessAndNoMoreThreads) {
  const Trial trial = try_advice_on("hot-key");
  EXPECT_EQ(kinds_in(trial.advice), "hot_key");
  EXPECT_TRUE(mentions(trial.advice.findings.at(0).headline, {"Key hot floods"}));
  EXPECT_TRUE(toml_of_changes(trial.advice).ends_with("[each]\nfair = true\n"));
  const auto refused_of_others = [](const cli::Run& run) {
    return run.total.refused - run.tenants.at(0).refused;
  };
  EXPECT_GT(refused_of_others(trial.before), 100U);
  EXPECT_EQ(refused_of_others(trial.after), 0U);
  EXPECT_EQ(kinds_in(trial.advice_after), "");
}

TEST(Advice, SeesADependencyCongestInALoad) {
  Scenario scenario = scenario_from(R"(duration = "3s"
compare = []
partitions = 1
each = {max_concurrency = 32, queue_capacity = 1000}
dependencies = [{name = "db", best_concurrency = 4, congestion = 0.2}]
tenants = [{name = "shop", count = 8, rate = 100, block = "10ms", dependency = "db"}]
)");
  const Advice advice = advise(simulate(scenario).observation);
  EXPECT_EQ(kinds_in(advice), "congested standing_queue");
  scenario.options = parse_options(changed_toml(scenario.options, advice));
  EXPECT_EQ(scenario.options.each.max_concurrency, 32);
  EXPECT_EQ(scenario.options.each.min_concurrency, 1);
  EXPECT_TRUE(scenario.options.each.target_wait);
}

TEST(Advice, LeavesAWellSizedExecutorAlone) {
  const Trial trial = try_advice_on("well-sized");
  EXPECT_EQ(kinds_in(trial.advice), "");
  EXPECT_FALSE(trial.advice.changes_anything());
}

/// Ten seconds of 200 tasks a second of 10 ms, which keep 2 of its 4 slots busy.
Observation healthy(int partitions = 0) {
  Observation observation{.seconds = 10, .partitions = partitions};
  for (int index = 0; index < std::max(1, partitions); ++index) {
    observation.lanes.push_back(
        {.name = partitions == 0 ? "db" : "partition-" + std::to_string(index),
         .is_partition = partitions > 0,
         .size = {4, 4, 100},
         .traffic = {.tasks = 2'000, .run_seconds = 0.01},
         .peak_slots = 4});
  }
  return observation;
}

/// Its demand becomes 8 slots.
void overload(LaneLoad& lane) {
  lane.traffic.tasks = 8'000;
  lane.refused = 4'000;
}

TEST(Advice, GivesItsEvidenceAndOnlyTheChangedFields) {
  Observation observation = healthy();
  overload(observation.lanes[0]);
  const Advice advice = advise(observation);
  EXPECT_TRUE(
      mentions(advice.findings.at(0).evidence,
               {"4,000 of 8,000 tasks (50%)", "800 tasks a second of 10 ms", "need 8 slots"}));
  EXPECT_TRUE(toml_of_changes(advice).ends_with(
      "[[lanes]]\nname = \"db\"\nmax_concurrency = 11\nworkers = 11\n"));
}

TEST(Advice, KeepsTheRestOfAConfigurationAndRaisesItsCeilings) {
  Observation observation = healthy();
  overload(observation.lanes[0]);
  const Advice advice = advise(observation);
  const Options given{.lanes = {{.name = "db", .keys = {"k"}, .max_concurrency_ceiling = 4}}};
  const LaneOptions changed = parse_options(changed_toml(given, advice)).lanes.at(0);
  EXPECT_EQ(changed.max_concurrency, 11);
  EXPECT_EQ(changed.max_concurrency_ceiling, 11);
  EXPECT_EQ(changed.keys, given.lanes[0].keys);
  EXPECT_THROW(changed_toml({}, advice), std::invalid_argument);
}

TEST(Advice, SeesOverloadThatALongQueueHides) {
  Observation observation = healthy();
  observation.lanes[0].traffic.tasks = 4'400;
  EXPECT_EQ(kinds_in(advise(observation)), "too_small");
}

TEST(Advice, ShortensAQueueToWhatItsWaitLimitAllows) {
  Observation observation = healthy();
  observation.lanes[0].traffic.max_wait_seconds = 0.05;
  const Advice advice = advise(observation);
  EXPECT_EQ(kinds_in(advice), "queue_too_long");
  EXPECT_EQ(advice.lanes.at(0).to, (Size{4, 4, 20}));
  observation.lanes[0].size = advice.lanes[0].to;
  EXPECT_EQ(kinds_in(advise(observation)), "");
}

TEST(Advice, DoesNotLengthenAQueueThatWasNeverFull) {
  Observation observation = healthy();
  observation.lanes[0].expired = 200;  // By the tasks' own limits, which metrics do not show.
  const Advice advice = advise(observation);
  EXPECT_FALSE(advice.changes_anything());
  EXPECT_TRUE(mentions(advice.findings.at(0).remedy, {"max_wait or deadline"}));
}

TEST(Advice, NeverGivesAQueueToALaneThatHasNone) {
  Observation observation = healthy();
  observation.lanes[0].size.queue_capacity = 0;
  observation.lanes[0].refused = 200;
  const Size advised = advise(observation).lanes.at(0).to;
  EXPECT_GT(advised.max_concurrency, 4);
  EXPECT_EQ(advised.queue_capacity, 0);
}

TEST(Advice, CutsOnlyWorkersWhenWeightsAreUnknownAndNeverBelowThePeak) {
  Observation observation = healthy();
  observation.lanes[0].size = {64, 64, 100};
  observation.lanes[0].peak_slots = 9;
  EXPECT_EQ(advise(observation).lanes.at(0).to, (Size{64, 9, 100}));
  observation.lanes[0].peak_slots = 40;
  EXPECT_EQ(kinds_in(advise(observation)), "");
}

TEST(Advice, GrowsEveryPartitionWhenNoOneKeyIsToBlame) {
  Observation observation = healthy(3);
  overload(observation.lanes[1]);
  const Advice advice = advise(observation);
  EXPECT_EQ(kinds_in(advice), "too_small");
  EXPECT_EQ(advice.each->to.max_concurrency, 11);
}

TEST(Advice, MakesANamedLaneFairUnlessItHasOnlyOneKey) {
  Observation observation = healthy();
  overload(observation.lanes[0]);
  observation.lanes[0].hot_key_traffic = {.tasks = 7'500, .run_seconds = 0.01};
  EXPECT_TRUE(toml_of_changes(advise(observation)).ends_with("name = \"db\"\nfair = true\n"));
  observation.lanes[0].hot_key_traffic = observation.lanes[0].traffic;
  EXPECT_EQ(kinds_in(advise(observation)), "too_small");
}

TEST(Advice, SizesAFairLaneForTheKeysThatDoNotFlood) {
  Observation observation = healthy(1);
  LaneLoad& lane = observation.lanes[0];
  lane.is_fair = true;
  lane.traffic.tasks = 50'000;
  lane.key_refused = 47'000;
  lane.hot_key_traffic = {.tasks = 49'000, .run_seconds = 0.01};
  EXPECT_EQ(kinds_in(advise(observation)), "");
  lane.hot_key_traffic.tasks = 46'000;  // The others need 4 slots, in their half.
  EXPECT_EQ(advise(observation).each->to.max_concurrency, 11);
  lane.hot_key_traffic.tasks = 16'000;  // Three floods.
  EXPECT_EQ(kinds_in(advise(observation)), "");
}

LaneOptions advised_db(const Observation& observation) {
  const Options given{.lanes = {{.name = "db", .max_concurrency = 4}}};
  return parse_options(changed_toml(given, advise(observation))).lanes.at(0);
}

TEST(Advice, GivesAStandingQueueATargetWait) {
  Observation observation = healthy();
  observation.lanes[0].wait_seconds = 0.25;
  EXPECT_EQ(kinds_in(advise(observation)), "") << "bursts wait, and then drain";
  overload(observation.lanes[0]);
  EXPECT_EQ(kinds_in(advise(observation)), "too_small standing_queue");
  EXPECT_EQ(advised_db(observation).target_wait, Duration(20ms));
  observation.lanes[0].has_target_wait = true;
  EXPECT_EQ(kinds_in(advise(observation)), "too_small");
}

TEST(Advice, LetsALaneThatSlowsUnderLoadFindItsOwnLimit) {
  Observation observation = healthy();
  LaneLoad& lane = observation.lanes[0];
  overload(lane);
  lane.usual_run_seconds = 0.008;
  EXPECT_EQ(kinds_in(advise(observation)), "too_small");
  lane.usual_run_seconds = 0.002;
  EXPECT_EQ(kinds_in(advise(observation)), "congested");
  EXPECT_EQ(advised_db(observation).min_concurrency, 1);
  EXPECT_EQ(advised_db(observation).max_concurrency, 4);
  lane.is_adaptive = true;
  lane.limit = 2;
  EXPECT_EQ(kinds_in(advise(observation)), "dependency_bound");
  lane.limit = 4;
  EXPECT_EQ(kinds_in(advise(observation)), "too_small");
}

TEST(Advice, BoundsTheBytesOfALaneThatCouldHoldMany) {
  Observation observation = healthy();
  LaneLoad& lane = observation.lanes[0];
  lane.bytes_each = 1e5;
  EXPECT_EQ(kinds_in(advise(observation)), "");
  lane.bytes_each = 8e6;
  EXPECT_EQ(advised_db(observation).max_bytes, 256U << 20U);
  lane.max_bytes = 1e8;
  EXPECT_EQ(kinds_in(advise(observation)), "");
  lane.over_budget = 100;
  EXPECT_EQ(kinds_in(advise(observation)), "over_budget");
}

TEST(Advice, BlamesTheSharedWorkersWhenTheLanesHaveSlotsToSpare) {
  Observation observation = healthy();
  observation.shared_workers = 1;
  observation.lanes[0].size.workers = 0;
  observation.lanes[0].refused = 1'000;
  const Advice advice = advise(observation);
  EXPECT_EQ(advice.shared_workers, 4);
  EXPECT_TRUE(advice.lanes.empty());
}

TEST(Advice, ChangesNothingWhereSizeIsNotTheFault) {
  const std::vector<std::pair<std::string, std::function<void(LaneLoad&)>>> faults{
      {"halted", [](LaneLoad& lane) { lane.is_halted = true; }},
      {"stuck", [](LaneLoad& lane) { lane.traffic.run_seconds = 0; }},
      {"cpu_bound", [](LaneLoad& lane) { lane.traffic.cpu_seconds = 0.01; }},
      {"folded", [](LaneLoad& lane) { lane.is_folded = true; }}};
  for (const auto& [kind, cause] : faults) {
    Observation observation = healthy();
    observation.cpus = 2;
    overload(observation.lanes[0]);
    cause(observation.lanes[0]);
    EXPECT_EQ(kinds_in(advise(observation)), kind);
    EXPECT_FALSE(advise(observation).changes_anything()) << kind;
  }
}

TEST(Advice, MentionsAnUnusedLaneOnlyIfItHoldsManyThreads) {
  Observation observation = healthy();
  observation.lanes.push_back({.name = "nightly", .size = {4, 4, 0}});
  EXPECT_EQ(kinds_in(advise(observation)), "");
  observation.lanes[1].size = {64, 64, 0};
  EXPECT_EQ(kinds_in(advise(observation)), "idle");
}

TEST(Advice, OneBadWeightDoesNotHideAnOverload) {
  Observation observation = healthy();
  overload(observation.lanes[0]);
  observation.lanes[0].too_heavy = 1;
  EXPECT_EQ(advise(observation).lanes.at(0).to.max_concurrency, 11);
}

TEST(Advice, DoesNotJudgeByAHandfulOfTasks) {
  Observation observation = healthy();
  observation.lanes[0].traffic.tasks = 3;
  EXPECT_TRUE(mentions(message_thrown_by<std::runtime_error>([&] { advise(observation); }),
                       {"too little traffic"}));
}

}  // namespace
}  // namespace bulkhead::test
