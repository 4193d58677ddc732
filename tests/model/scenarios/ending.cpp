// Whole executors: a change of limits, draining and shutdown, against submission.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

// Once `close` has returned, what the lane has accepted is all that it ever will.
SCENARIO(closing_races_a_submission) {
  Stage stage({.queue_capacity = 1});
  bool drained = false;
  const Actor submitter(
      [&] { stage.post([&] { require(!drained, "a closed lane took a task"); }); });
  stage.lane.close();
  stage.lane.drain();
  drained = true;
}

// A task that is too heavy for the new limit is refused or dropped, and never left waiting.
SCENARIO(shrinking_races_a_submission) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 2, .workers = 1});
  {
    const Actor submitter([&] {
      stage.post();
      stage.post({}, {.weight = 2});
    });
    stage.lane.set_limits({.max_concurrency = 1});
  }
  stage.require_as_new();
}

SCENARIO(pausing_races_a_submission) {
  Stage stage({.queue_capacity = 2});
  {
    const Actor submitter([&] { require(stage.post(), "refused below the limit"); });
    stage.lane.pause();
    bool paused = true;
    stage.post([&] { require(!paused, "a paused lane started a task"); });
    yield();
    paused = false;
    stage.lane.resume();
    stage.executor->drain();
  }
  stage.require_as_new();
}

// A task hops to a lane that `drain` has already seen quiet, and back.
SCENARIO(drain_waits_for_follow_ups) {
  Stage stage({.queue_capacity = 1}, 2);
  stage.post_to(1, [&] { stage.post([&] { stage.post_to(1); }); });
  stage.executor->drain();
  require(stage.accepted == 3, "drain returned before a follow-up");
  stage.require_all_ended();
}

SCENARIO(shutdown_races_a_submission) {
  Stage stage({.queue_capacity = 2});
  const bool disposes = choose(2) == 1;
  const Actor submitter(
      [&] { stage.post([&] { require(stage.post() || disposes, "a follow-up was refused"); }); });
  disposes ? stage.executor->dispose() : stage.executor->shutdown();
  submitter.join();
  stage.require_all_ended();
  require(disposes || stage.dropped == 0, "shutdown dropped a task");
}

SCENARIO(shutdown_races_a_permit) {
  Stage stage({.queue_capacity = 1});
  std::optional<Permit> permit = stage.lane.try_acquire();
  stage.post();
  const Actor holder([&] { permit.reset(); });
  stage.executor->shutdown();
}

// Only the permit could unblock the task, so shutdown drops what the task waits for.
SCENARIO(shutdown_races_a_wait_behind_a_permit) {
  Stage stage({.queue_capacity = 1}, 2);
  const std::optional<Permit> permit = stage.lane.try_acquire();
  stage.post_to(1, [&] { stage.run({}, {}).wait(); });
  stage.executor->shutdown();
  require(stage.dropped == 1, "the task behind the permit was not dropped");
}

// The task behind the permit is submitted again each time that it is dropped.
SCENARIO(shutdown_outlasts_retries_behind_a_permit) {
  std::optional<Permit> permit;
  std::function<void()> submit;
  Executor executor({.partitions = 1, .on_error = [&](const Failure&) { submit(); }});
  submit = [&] { static_cast<void>(executor.post([] {})); };
  permit = executor.lane(0).try_acquire();
  submit();
  executor.shutdown();
}

// A permit that waits is granted or dropped, and a blocked submitter gets an answer.
SCENARIO(shutdown_races_waiters_behind_a_permit) {
  Stage stage({.queue_capacity = 1});
  std::optional<Permit> held = stage.lane.try_acquire();
  int answers = 0;
  std::optional<Future<Permit>> kept;
  stage.lane.acquire().on_done([&](Future<Permit> next) {
    ++answers;
    kept = std::move(next);
  });
  const Actor submitter([&] { stage.post({}, {.wait_for_room = for_ever}); });
  const Actor holder([&] { held.reset(); });
  stage.executor->shutdown();
  require(answers == 1, "shutdown returned before a permit's callback");
  submitter.join();
  stage.require_all_ended();
  try {
    kept->get().release();
  } catch (const Error& error) {
    require(error.reason() == Reason::closed, "the wrong error");
  }
}

// The task is dropped or asked to stop. Otherwise the destructor would wait for ever.
SCENARIO(a_grace_runs_out_as_a_task_starts) {
  Executor executor(
      {.partitions = 1, .each = {.queue_capacity = 1}, .on_error = [](const Failure&) {}});
  const auto until_stopped = [](const std::stop_token& stop) {
    Signal stopped;
    const std::stop_callback on_stop(stop, [&] { stopped.raise(); });
    stopped.wait();
  };
  require(static_cast<bool>(executor.post(until_stopped)), "refused below the limit");
  yield();
  if (choose(2) == 1) {
    executor.dispose();
  } else {
    executor.shutdown(std::chrono::seconds(0));
  }
}

SCENARIO(a_task_destroys_its_executor) {
  Signal ended;
  std::shared_ptr<Signal> last_use(&ended, [](Signal* signal) { signal->raise(); });
  auto executor = std::make_unique<Executor>(Options{
      .partitions = 1, .each = {.queue_capacity = 1}, .on_error = [last_use](const Failure&) {}});
  last_use = nullptr;
  Data data;
  Future<void> destroying = [&] {
    const Lane lane = executor->lane(0);
    return lane.run([&, lane] {
      static_cast<void>(lane.post([&] { data.add(); }));
      executor = nullptr;
    });
  }();
  destroying.get();
  ended.wait();
  require(data.read() == 1, "accepted work was lost");
}

// The task's submitter and a permit's holder may both still be inside the executor as it goes.
SCENARIO(destruction_races_the_last_calls) {
  auto executor = std::make_unique<Executor>(
      Options{.partitions = 1, .each = {.max_concurrency = 2, .workers = 1}});
  std::optional<Permit> permit = executor->lane(0).try_acquire();
  Signal ran;
  const Actor submitter([&] { static_cast<void>(executor->post([&] { ran.raise(); })); });
  ran.wait();
  const Actor holder([&] { permit.reset(); });
  executor = nullptr;
}

}  // namespace
}  // namespace bulkhead::model
