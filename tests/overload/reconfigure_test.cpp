// `Executor::reconfigure`.

#include <atomic>

#include "simulation.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

Options starting_options() {
  return one_lane({.max_concurrency = 2,
                   .queue_capacity = 4,
                   .max_concurrency_ceiling = 8,
                   .queue_capacity_ceiling = 50});
}

Options changed(const std::function<void(LaneOptions&)>& change) {
  Options options = starting_options();
  change(options.lanes[0]);
  return options;
}

// Posts until the lane refuses, and gives how many it took and why it stopped.
std::pair<int, Reason> post_until_refused(const Executor& executor) {
  for (int accepted = 0;; ++accepted) {
    if (const Admission admission = executor.lane(0).post("key", Job(nothing), {.bytes = 1});
        !admission) {
      return {accepted, admission.reason()};
    }
  }
}

TEST(Reconfigure, AppliesEachLimitAndTakesItBack) {
  const std::vector<std::pair<Options, std::pair<int, Reason>>> cases{
      {changed([](auto& lane) { lane.max_concurrency = 8; }), {12, Reason::queue_full}},
      {changed([](auto& lane) { lane.queue_capacity = 50; }), {52, Reason::queue_full}},
      {changed([](auto& lane) { lane.fair = true; }), {3, Reason::key_full}},
      {changed([](auto& lane) { lane.per_key.max_concurrency = 2; }), {4, Reason::key_full}},
      {changed([](auto& lane) { lane.per_key.queue_capacity = 1; }), {2, Reason::key_full}},
      {changed([](auto& lane) { lane.max_bytes = 5; }), {5, Reason::over_budget}}};
  ManualExecutor executor(starting_options());
  for (const auto& [options, expected] : cases) {
    executor.reconfigure(options);
    EXPECT_EQ(post_until_refused(executor), expected);
    executor.reconfigure(starting_options());
    executor.drain();
    EXPECT_EQ(post_until_refused(executor), std::pair(6, Reason::queue_full));
    executor.drain();
  }
}

TEST(Reconfigure, AppliesMaxWaitAndTargetWait) {
  ManualExecutor executor(starting_options());
  const Lane lane = executor.lane(0);
  lane.pause();
  executor.reconfigure(changed([](auto& options) { options.max_wait = 1s; }));
  auto expiring = lane.run(nothing);
  executor.advance(1s);
  EXPECT_EQ(outcome_now(expiring), Reason::expired);

  executor.reconfigure(changed([](auto& options) { options.target_wait = 10ms; }));
  must(lane.post(nothing));
  executor.advance(1s);
  EXPECT_EQ(lane.post(nothing).reason(), Reason::overloaded);
  executor.reconfigure(starting_options());
  EXPECT_TRUE(lane.post(nothing));
}

TEST(Reconfigure, StartsAndStopsTheSearchForALimit) {
  ManualExecutor executor(starting_options());
  executor.reconfigure(changed([](auto& lane) {
    lane.max_concurrency = 8;
    lane.min_concurrency = 1;
    lane.share = 3;
  }));
  for (int round = 0; round < 3000; ++round) {
    post_many(executor.lane(0), executor.lane(0).is_full() ? 0 : 1, [&] { executor.advance(1ms); });
    if (executor.lane(0).is_full()) {
      executor.run_one();
    }
  }
  EXPECT_LE(executor.stats().lanes[0].limit, 2);
  executor.reconfigure(changed([](auto& lane) { lane.max_concurrency = 8; }));
  EXPECT_EQ(executor.stats().lanes[0].limit, 8);
  executor.drain();
}

TEST(Reconfigure, NamesWhatIsBadOrNeedsARestartAndChangesNothing) {
  using Change = std::function<void(Options&)>;
  const std::vector<std::pair<std::string, Change>> cases{
      {"name", [](auto& next) { next.name = "other"; }},
      {"partitions", [](auto& next) { next.partitions = 3; }},
      {"lanes", [](auto& next) { next.lanes.push_back({.name = "third"}); }},
      {"shared_workers", [](auto& next) { next.shared_workers = 1; }},
      {"hand_size", [](auto& next) { next.hand_size = 2; }},
      {"partitioner", [](auto& next) { next.partitioner = [](Key, std::size_t) { return 0U; }; }},
      {"lanes[1].name", [](auto& next) { next.lanes[1].name = "other"; }},
      {"lanes[1].keys", [](auto& next) { next.lanes[1].keys = {"pinned"}; }},
      {"lanes[1].workers", [](auto& next) { next.lanes[1].workers = 2; }},
      {"lanes[1].spare_workers", [](auto& next) { next.lanes[1].spare_workers = 1; }},
      {"lanes[1].cpu", [](auto& next) { next.lanes[1].cpu = CpuClass::background; }},
      {"lanes[1].affinity", [](auto& next) { next.lanes[1].affinity = {0}; }},
      {"lanes[1].stack_size", [](auto& next) { next.lanes[1].stack_size = 1 << 20; }},
      {"lanes[1].max_concurrency", [](auto& next) { next.lanes[1].max_concurrency = 2; }},
      {"lanes[1].queue_capacity", [](auto& next) { next.lanes[1].queue_capacity = 101; }},
      {"lanes[1].max_concurrency_ceiling",
       [](auto& next) { next.lanes[1].max_concurrency_ceiling = 2; }},
      {"lanes[1].queue_capacity_ceiling",
       [](auto& next) { next.lanes[1].queue_capacity_ceiling = 101; }},
      {"lanes[1].target_wait", [](auto& next) { next.lanes[1].target_wait = 0ms; }},
      {"lanes[1].min_concurrency", [](auto& next) { next.lanes[1].min_concurrency = 2; }},
      {"lanes[1].max_bytes", [](auto& next) { next.lanes[1].max_bytes = 0; }}};
  Options start = starting_options();
  start.partitions = 2;
  start.lanes.push_back({.name = "second"});
  ManualExecutor executor(start);
  for (const auto& [path, change] : cases) {
    Options next = start;
    next.lanes[0].queue_capacity = 7;
    change(next);
    try {
      executor.reconfigure(next);
      ADD_FAILURE() << path << " was accepted";
    } catch (const InvalidOption& error) {
      EXPECT_EQ(error.path(), path);
    }
    EXPECT_EQ(executor.lane("db").queue_capacity(), 4) << path;
  }
}

TEST(Reconfigure, LosesNoTaskUnderLoad) {
  Rig rig(starting_options());
  std::atomic<int> submitters = 2;
  std::atomic<int> ran = 0;
  race(3, [&](int thread) {
    for (int round = 0; thread == 2 && submitters > 0; ++round) {
      rig.executor.reconfigure(changed([round](LaneOptions& lane) {
        lane.max_concurrency = 1 + round % 8;
        lane.fair = round % 3 == 0;
        lane.min_concurrency = round % 5 < 3 ? std::optional(1) : std::nullopt;
        lane.target_wait = round % 7 < 3 ? std::optional<Duration>(1ms) : std::nullopt;
        lane.max_bytes = 2 + round % 11;
      }));
      std::this_thread::yield();
    }
    for (int accepted = 0; thread < 2 && accepted < 1000;) {
      const TaskOptions options{.wait_for_room = 1ms, .bytes = static_cast<std::size_t>(thread)};
      accepted += rig.lane.post(accepted % 5, Job(counting(ran)), options) ? 1 : 0;
    }
    submitters -= thread < 2 ? 1 : 0;
  });
  rig.executor.reconfigure(starting_options());
  rig.finish();
  EXPECT_EQ(ran, 2000);
  EXPECT_EQ(rig.stats().bytes_in_use, 0U);
}

}  // namespace
}  // namespace bulkhead::test
