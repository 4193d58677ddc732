// What holds for every way in which a task can end.

#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <any>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "executor/captures.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"
#include "user_code.hpp"

namespace bulkhead::test {
namespace {

/// How many times `on_error` was told that the first lane's code threw a `TaskError`.
std::ptrdiff_t task_errors(const Rig& rig) {
  return std::ranges::count_if(rig.failures.entries(), [&](const Failure& failure) {
    return failure.lane == rig.lane.name() && failure.reason == Reason::threw &&
           reason_thrown_by([&] { std::rethrow_exception(failure.exception); }) == Reason::threw;
  });
}

/// Gives `follow` a future for each kind of thread that may end a task, and says how many.
int end_tasks_everywhere(Rig& rig, const std::function<void(Future<void>)>& follow) {
  const std::stop_source from_outside;
  const std::stop_source from_another_lane;
  rig.occupy();
  follow(rig.lane.run(nothing));
  rig.executor.reset();
  follow(rig.lane.run(nothing, {.stop = from_outside.get_token()}));
  from_outside.request_stop();
  follow(rig.lane.run(nothing, {.stop = from_another_lane.get_token()}));
  rig.executor.lane(1).run(Job([&] { from_another_lane.request_stop(); })).get();
  follow(rig.lane.run(nothing));
  rig.release();
  return 4;
}

TEST(CallbackErrors, GoToOnErrorFromEveryThread) {
  Rig rig({.partitions = 2});
  const auto follow = [](Future<void> future) { future.on_done(calling(throwing)); };
  const int ended = end_tasks_everywhere(rig, follow);
  Future<void> ready = rig.lane.run(nothing);
  ready.wait();
  follow(std::move(ready));
  follow(rig.lane.run(nothing, {.weight = 2}));
  rig.lane.acquire().on_done([](Future<Permit> /*granted*/) { throw TaskError(); });
  rig.finish();
  EXPECT_EQ(task_errors(rig), ended + 3);
  EXPECT_EQ(rig.failures.size(), ended + 3);
}

TEST(CallbackErrors, IncludeTheTasksOwnThatGetRethrows) {
  for_each_staffing(1, 1, [](const Rig& rig) {
    rig.occupy();
    rig.lane.run(throwing).on_done([](Future<void> future) { future.get(); });
    rig.finish();
    EXPECT_EQ(task_errors(rig), 1);
  });
}

TEST(CallbackErrors, OfAResumedCoroutineGoToOnError) {
  std::vector<Coroutine> coroutines;
  Rig rig({.partitions = 2});
  const int ended = end_tasks_everywhere(rig, [&](Future<void> future) {
    coroutines.push_back(resuming_with(std::move(future), throwing));
  });
  EXPECT_EQ(task_errors(rig), ended);
}

TEST(ContextHookErrors, GoToOnErrorFromEveryThread) {
  // Only a task's own context has a value, so restoring it throws once for each scope.
  static thread_local bool is_submitting = false;
  Rig rig(
      {.partitions = 1,
       .context = {
           .capture = [] { return is_submitting ? std::any(1) : std::any(); },
           .restore = [](const std::any& saved) { saved.has_value() ? throwing() : nothing(); }}});
  const auto submit = [&](const TaskOptions& options) {
    is_submitting = true;
    Future<void> future = rig.lane.run(nothing, options);
    is_submitting = false;
    return future;
  };
  EXPECT_EQ(outcome(submit({})), Reason::none);
  rig.lane.pause();
  EXPECT_EQ(outcome(submit({.max_wait = 1ms})), Reason::expired);
  Future<void> dropped = submit({});
  rig.executor.reset();
  EXPECT_EQ(outcome(dropped), Reason::reset);
  rig.release();
  EXPECT_EQ(task_errors(rig), 3);
}

TEST(ReadyFutures, OfTasksThatExpireTogetherHaveNoCapturesLeft) {
  constexpr int tasks = scaled(10'000);
  const Rig rig(1, tasks);
  rig.occupy();
  const auto deadline = Clock::now() + 100ms;
  std::vector<std::pair<Future<void>, std::weak_ptr<void>>> waiting;
  for (int task = 0; task < tasks; ++task) {
    auto capture = std::make_shared<int>();
    std::weak_ptr<void> watcher = capture;
    Future<void> future =
        rig.lane.run(holding(std::move(capture)), {.max_wait = deadline - Clock::now()});
    waiting.emplace_back(std::move(future), std::move(watcher));
  }
  EXPECT_EQ(std::ranges::count_if(waiting,
                                  [](auto& task) {
                                    task.first.wait();
                                    return !task.second.expired();
                                  }),
            0);
}

TEST(ReadyFutures, WaitForTheCapturesOfTasksThatExpiredTogether) {
  const Rig rig(1, 3);
  rig.lane.pause();
  std::vector<Future<void>> futures(3);
  std::ranges::generate(futures, [&] {
    return rig.lane.run(holding(on_destruction(rig.gate.task())), {.max_wait = 1ms});
  });
  ASSERT_TRUE(rig.gate.reached_by(1));
  std::this_thread::sleep_for(a_moment);
  EXPECT_TRUE(std::ranges::none_of(futures, &Future<void>::ready));
  rig.release();
}

/// Long enough to overflow a stack of 8 MiB, if each link nested in the one before.
constexpr int chain_length = scaled(40'000);

TEST(CallbackChains, OfCancellationsDoNotOverflowTheStack) {
  for (const int lanes : {1, 2}) {
    const Rig rig({.partitions = lanes, .each = {.queue_capacity = chain_length}});
    std::vector<std::stop_source> sources(chain_length + 1);
    for (std::size_t link = 0; link < chain_length; ++link) {
      const Lane lane = rig.executor.lane(link % lanes);
      lane.pause();
      lane.run(nothing, {.stop = sources[link].get_token()})
          .on_done(
              [&next = sources[link + 1]](Future<void> /*cancelled*/) { next.request_stop(); });
    }
    sources.front().request_stop();
    rig.release();
    EXPECT_TRUE(sources.back().stop_requested());
  }
}

TEST(CallbackChains, OfDestructorsThatCancelDoNotOverflowTheStack) {
  const Rig rig(
      {.lanes = {{.name = "db", .queue_capacity = chain_length}}, .on_error = ignore_failure});
  rig.lane.pause();
  std::vector<std::stop_source> sources(chain_length + 1);
  for (std::size_t link = 0; link < chain_length; ++link) {
    const Job cancel_next = [&next = sources[link + 1]] { next.request_stop(); };
    must(rig.lane.post(holding(on_destruction(cancel_next)), {.stop = sources[link].get_token()}));
  }
  sources.front().request_stop();
  rig.release();
  EXPECT_TRUE(sources.back().stop_requested());
}

TEST(CallbackChains, OfRefusalsDoNotOverflowTheStack) {
  const Rig rig(1, 0);
  rig.lane.close();
  int links = 0;
  const Job submit_next = [&] {
    if (links++ < chain_length) {
      rig.lane.run(nothing).on_done(calling(submit_next));
    }
  };
  submit_next();
  EXPECT_EQ(rig.stats().refused, chain_length);
}

TEST(StackSize, HoldsOnSharedWorkersAndCallbackThreads) {
  constexpr std::size_t size = std::size_t{64} << 20;
  Log<std::size_t> sizes;
  const Gate reports;
  const Job note_size = [&, wait = reports.task()] {
    sizes.add(stack_size_here());
    wait();
  };
  const Rig rig({.lanes = {{.name = "deep", .workers = 0, .stack_size = size}, {.name = "other"}},
                 .shared_workers = 1,
                 .on_error = [&](const Failure& /*failure*/) { note_size(); }});
  must(rig.lane.post(note_size));
  EXPECT_TRUE(reports.reached_by(1));
  must(rig.lane.post(nothing, {.max_wait = 1ms}));
  EXPECT_TRUE(reports.reached_by(2));
  must(rig.lane.post(holding(on_destruction(note_size)), {.max_wait = 1ms}));
  EXPECT_TRUE(reports.reached_by(3)) << "no relief thread came";
  reports.open();
  rig.release();
  EXPECT_GE(std::ranges::min(sizes.entries()), size);
}

TEST(DelayedTask, RunsIfItsLaneHasStoppedBeingFairMeanwhile) {
  ManualExecutor executor({.lanes = {{.name = "db", .fair = true}}});
  Future<void> delayed = executor.lane("db").run("key", nothing, {.delay = 1s});
  executor.reconfigure({.lanes = {{.name = "db"}}});
  executor.advance(1s);
  EXPECT_EQ(executor.run_ready(), 1U);
  EXPECT_EQ(outcome_now(delayed), Reason::none);
}

// It takes AddressSanitizer to see a read of the freed options.
TEST(TaskOptionsOfASubmission, MayBeFreedByTheTask) {
  const Rig rig(1, 1);
  const std::stop_source source;
  for (int task = 0; task < 2000; ++task) {
    const auto* options = new TaskOptions{
        .stop = source.get_token(), .max_wait = 1h, .timeout = 1h, .wait_for_room = 1h};
    must(rig.lane.post(Job([options] { delete options; }), *options));
  }
  rig.release();
  EXPECT_EQ(rig.stats().completed, 2000U);
}

}  // namespace
}  // namespace bulkhead::test
