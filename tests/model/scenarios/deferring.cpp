// Whole executors: `Lane::defer` and `TaskOptions::delay`, which enter under the lane's lock.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

// A continuation gets into a full lane, runs in its turn, and is not dropped by `reset`.
SCENARIO(defer_passes_the_bound) {
  Stage stage({.queue_capacity = choose(2), .fair = choose(2) == 1});
  Data guarded;
  {
    const Actor other([&] {
      stage.post([&] { guarded.add(); });
      stage.executor->reset();
    });
    for (int round = 0; round < 2; ++round) {
      require(stage.defer([&] { guarded.add(10); }), "a continuation was refused");
    }
  }
  stage.require_as_new();
  require(guarded.read() / 10 == 2, "a continuation was lost");
}

// A continuation that was accepted has run by the time that the executor has ended.
SCENARIO(defer_races_shutdown) {
  Stage stage({.queue_capacity = 0, .fair = choose(2) == 1});
  {
    const Actor other([&] {
      stage.defer({});
      stage.defer({});
    });
    choose(2) == 1 ? stage.executor->dispose() : stage.executor->shutdown();
  }
  stage.require_all_ended();
  require(stage.dropped == 0, "a continuation was dropped");
  require(!stage.lane.defer([] {}), "an executor that has ended took a continuation");
}

// The place moves from the delayed task to the ring, and no submitter sees it free meanwhile.
SCENARIO(a_delayed_task_keeps_its_place) {
  Stage stage({.queue_capacity = 2, .fair = choose(2) == 1});
  stage.occupy();
  {
    const Actor other([&] { stage.post_as("a", {}, {.delay = 20us}); });
    stage.post_as("b");
    yield();
    advance_clock(detail::millisecond);
    stage.post_as("c");
    stage.post_as("d");
  }
  require(stage.accepted <= 3, "the lane holds too many");
  wait_until_idle();
  stage.post_as("e");
  require(stage.accepted == 3, "the bound is not exact");
  stage.release.raise();
  stage.require_as_new();
}

// It was counted against its key, and falls due in a lane that may be fair no more.
SCENARIO(a_delayed_task_outlives_a_switch) {
  const bool is_fair = choose(2) == 0;
  Stage stage({.queue_capacity = 1, .fair = is_fair});
  stage.post_as("a", {}, {.delay = 300us});
  stage.set_fair(!is_fair);
  stage.executor->drain();
  stage.set_fair(true);
  stage.require_as_new();
}

// No wait could find it a place.
SCENARIO(a_lane_with_no_places_refuses_a_delay) {
  Stage stage({.queue_capacity = 0});
  require(!stage.post({}, {.wait_for_room = for_ever, .delay = 20us}), "it was accepted");
}

SCENARIO(drain_waits_for_a_delayed_task) {
  Stage stage({.queue_capacity = 1, .fair = choose(2) == 1});
  const std::stop_source stop;
  const detail::Nanos due = detail::now() + 300 * detail::microsecond;
  stage.post([&] { require(detail::now() >= due, "a delayed task ran early"); },
             {.stop = stop.get_token(), .delay = 300us});
  const Actor canceller([&] {
    if (choose(2) == 1) {
      stop.request_stop();
    }
  });
  stage.require_as_new();
}

// Only the cancellation can end the task in time, whenever it comes.
SCENARIO(cancellation_races_a_delayed_submission) {
  Stage stage({.queue_capacity = 1});
  stage.occupy();
  const std::stop_source stop;
  const Actor canceller([&] { stop.request_stop(); });
  stage.run({}, {.stop = stop.get_token(), .delay = for_ever}).wait();
  require(stage.post() && !stage.post(), "the place did not come back exactly once");
  stage.release.raise();
}

// One task is about to be due and one never is. Each is refused, run or dropped.
SCENARIO(delay_races_shutdown) {
  Stage stage({.queue_capacity = 4, .fair = choose(2) == 1});
  stage.post([&] { stage.post({}, {.delay = for_ever}); }, {.delay = 20us});
  const Actor submitter([&] { stage.post({}, {.delay = for_ever}); });
  yield();
  choose(2) == 1 ? stage.executor->dispose() : stage.executor->shutdown();
  submitter.join();
  stage.require_all_ended();
}

}  // namespace
}  // namespace bulkhead::model
