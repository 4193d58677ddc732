#include <gtest/gtest.h>

#include <any>
#include <atomic>
#include <stop_token>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

thread_local int trace_id = 0;
thread_local bool connected = false;

ContextHook tracing() {
  return {.capture = [] { return trace_id < 0 ? throw TaskError() : std::any(trace_id); },
          .restore = [](const std::any& saved) { trace_id = std::any_cast<int>(saved); }};
}

std::string current_lane() {
  const std::optional<Lane> lane = this_task::lane();
  return lane ? lane->name() : "none";
}

TEST(WorkerHooks, RunOnceOnEachWorkerAroundAllItsTasks) {
  Log<std::string> started;
  Log<std::string> stopped;
  const auto label = [](const WorkerInfo& worker) {
    return std::string(worker.lane) + "#" + std::to_string(worker.index);
  };
  Executor executor(
      {.lanes = {{.name = "db", .max_concurrency = 4, .spare_workers = 1, .workers = 2}},
       .shared_workers = 2,
       .on_worker_start =
           [&](const WorkerInfo& worker) {
             connected = true;
             started.add(label(worker));
           },
       .on_worker_stop =
           [&](const WorkerInfo& worker) {
             EXPECT_TRUE(std::exchange(connected, false));
             stopped.add(label(worker));
           }});
  const std::set<std::string> all{"db#0", "db#1", "db#2", "#0", "#1"};
  EXPECT_EQ(started.distinct(), all);
  post_many(executor.lane(0), 100, [] { EXPECT_TRUE(connected); });
  EXPECT_EQ(stopped.size(), 0U);
  executor.shutdown();
  EXPECT_EQ(stopped.distinct(), all);
  EXPECT_EQ(started.size() + stopped.size(), 2 * all.size());
}

TEST(WorkerHooks, AStartHookThatThrowsFailsTheConstructorAndStopsTheWorkersThatStarted) {
  const NewThreads threads;
  const std::size_t executors_before = all_stats().size();
  for (int failing = 0; failing < 3; ++failing) {
    Log<pid_t> started;
    Log<pid_t> stopped;
    const Options options{.lanes = {{.name = "db", .max_concurrency = 3}},
                          .on_worker_start =
                              [&](const WorkerInfo& worker) {
                                started.add(worker.index == failing ? throw TaskError() : gettid());
                              },
                          .on_worker_stop = [&](const WorkerInfo&) { stopped.add(gettid()); }};
    EXPECT_THROW(const Executor executor(options), TaskError);
    EXPECT_EQ(stopped.distinct(), started.distinct());
  }
  EXPECT_TRUE(threads.end());
  EXPECT_EQ(all_stats().size(), executors_before);
}

TEST(WorkerHooks, AStopHookThatThrowsHarmsNothing) {
  std::atomic<int> calls = 0;
  Executor({.on_worker_stop = [&](const WorkerInfo&) {
    ++calls;
    throw TaskError();
  }}).shutdown();
  EXPECT_EQ(calls, 4);
}

class Context : public testing::Test {
 protected:
  void TearDown() override { trace_id = 0; }

  Log<int> seen;
  const Job note = [this] { seen.add(trace_id); };
  Rig rig{{.lanes = {{.name = "db"}},
           .on_error = [this](const Failure&) { note(); },
           .on_worker_start = [](const WorkerInfo&) { trace_id = 99; },
           .on_worker_stop = [](const WorkerInfo&) { EXPECT_EQ(trace_id, 99); },
           .context = tracing()}};
};

TEST_F(Context, FollowsEachTaskItsCallbackAndItsFollowUpAndNeverLeaksToTheNext) {
  rig.occupy();
  trace_id = 1;
  rig.lane.run(note).on_done([&](Future<void>) { note(); });
  trace_id = 2;
  must(rig.lane.post(throwing));
  trace_id = 3;
  must(rig.lane.post(Job([&] {
    must(rig.lane.post(note));
    trace_id = 1000;
  })));
  trace_id = 4;
  EXPECT_EQ(rig.lane.post_bulk(std::vector{note, note}), 2U);
  rig.release();
  EXPECT_EQ(seen.entries(), (std::vector{1, 1, 2, 4, 4, 3}));
}

TEST_F(Context, SurroundsTheCallbackOfADroppedTaskAndTheDroppersOwnComesBack) {
  const std::stop_source source;
  const auto submit = [&](int id, const TaskOptions& options) {
    trace_id = id;
    rig.lane.run(nothing, options).on_done([&](Future<void> done) {
      outcome(done);
      note();
    });
  };
  rig.occupy();
  submit(1, {.max_wait = a_moment});
  ASSERT_TRUE(eventually([&] { return seen.size() == 1; }));
  submit(2, {.stop = source.get_token()});
  submit(3, {});
  trace_id = 7;
  source.request_stop();
  rig.executor.reset();
  EXPECT_EQ(seen.entries(), (std::vector{1, 2, 3}));
  EXPECT_EQ(trace_id, 7);
}

TEST_F(Context, SurroundsTheCallbackOfAPermitAndOfATimeout) {
  Permit held = rig.lane.try_acquire().value();
  trace_id = 1;
  rig.lane.acquire().on_done([&](Future<Permit>) { note(); });
  trace_id = 2;
  rig.lane.run(rig.gate.task(), {.timeout = 1ms}).on_done([&](Future<void> done) {
    outcome(done);
    note();
  });
  trace_id = 7;
  held.release();
  EXPECT_EQ(trace_id, 7);
  ASSERT_TRUE(eventually([&] { return seen.size() == 2; }));
  EXPECT_EQ(seen.distinct(), (std::set{1, 2}));
}

TEST_F(Context, ACaptureThatThrowsReachesTheSubmitterAndLeaksNothing) {
  trace_id = -1;
  EXPECT_THROW((void)rig.lane.post(note), TaskError);
  trace_id = 0;
  EXPECT_EQ(rig.counts(), Counts{});
  rig.finish();
}

TEST(ThisTask, KnowsItsLaneInATaskAndItsCallbackAndNowhereElse) {
  Rig rig({.partitions = 2, .each = {.workers = 0}, .shared_workers = 1});
  Log<std::string> lanes;
  const auto submit = [&](std::size_t lane) {
    rig.executor.lane(lane).run(Job([&] { lanes.add(current_lane()); })).on_done([&](Future<void>) {
      lanes.add(current_lane());
    });
  };
  rig.occupy();
  submit(0);
  rig.executor.reset();
  lanes.add(current_lane());
  submit(1);
  rig.release();
  EXPECT_EQ(lanes.entries(),
            (std::vector<std::string>{"partition-0", "none", "partition-1", "partition-1"}));
}

TEST(ThisTask, GivesAHandleThatWorksAndMayBeKept) {
  std::atomic<int> ran = 0;
  const Lane kept = Executor()
                        .run([&] {
                          Lane own = this_task::lane().value();
                          must(own.post(counting(ran)));
                          return own;
                        })
                        .get();
  EXPECT_EQ(ran, 1);
  EXPECT_EQ(kept.post(nothing).reason(), Reason::closed);
}

}  // namespace
}  // namespace bulkhead::test
