// Whole executors: callbacks that block, the threads that run them, and the bounds on both.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

// A callback that blocks until `release`, unless it runs at once on the thread that attaches it.
auto blocking(Stage& stage) {
  return [&stage, attacher = this_thread()](Future<void>) {
    if (this_thread() != attacher) {
      stage.release.wait();
    }
  };
}

// Callbacks hold no slots, and still keep no more shared workers than their lane has slots.
SCENARIO(blocked_callbacks_leave_a_shared_worker) {
  Stage stage({.queue_capacity = 2, .workers = 0}, 2, 2);
  stage.run({}, {}).on_done(blocking(stage));
  stage.run({}, {}).on_done(blocking(stage));
  wait_until_idle();
  stage.post_to(1, [&] { stage.release.raise(); });
  stage.executor->drain();
}

// The second task may be turned away at the cap just as the first one's worker leaves the lane.
SCENARIO(the_borrow_cap_strands_no_task) {
  Stage stage({.queue_capacity = 2, .workers = 0}, 1, 2);
  stage.run({}, {}).on_done([](Future<void>) { yield(); });
  yield();
  stage.post();
  stage.require_as_new();
}

// The one callback thread blocks in lane 0, so lane 1 needs a relief thread.
SCENARIO(a_blocked_callback_holds_up_no_other_lane) {
  Stage stage({.queue_capacity = 1}, 2);
  stage.lane.pause();
  stage.executor->lane(1).pause();
  stage.run({}, {.max_wait = 0us}).on_done(blocking(stage));
  if (choose(2) == 1) {
    yield();
  }
  stage.run_in(1, {}, {.max_wait = 0us}).on_done([&](Future<void>) { stage.release.raise(); });
  stage.executor->drain();
}

// Behind a callback that blocks, the lane's futures become ready and its callbacks wait their turn.
SCENARIO(a_blocked_callback_holds_up_no_future) {
  Stage stage({.queue_capacity = 3});
  stage.lane.pause();
  Data in_turn;
  const auto callback = [&, attacher = this_thread()](Future<void>) {
    if (this_thread() != attacher) {
      in_turn.add();
      stage.release.wait();
      in_turn.add();
    }
  };
  stage.run({}, {.max_wait = 0us}).on_done(callback);
  stage.run({}, {.max_wait = 0us}).on_done(callback);
  stage.run({}, {.max_wait = 300us}).wait();
  stage.release.raise();
  stage.executor->drain();
}

// While `on_error` blocks, a flood of tasks that expire is refused. Room returns with the reports.
SCENARIO(unreported_tasks_are_bounded) {
  constexpr int slots_and_places = 2;
  Signal release;
  Executor executor({.partitions = 1,
                     .each = {.queue_capacity = 1},
                     .on_error = [&](const Failure&) { release.wait(); }});
  const Lane lane = executor.lane(0);
  lane.pause();
  int accepted = 0;
  for (int task = 0; task <= 2 * slots_and_places; ++task) {
    accepted += lane.post([] {}, {.max_wait = 0us}) ? 1 : 0;
    pass_time(50us);
  }
  require(accepted <= 2 * slots_and_places, "unreported tasks are not bounded");
  const Actor releaser([&] { release.raise(); });
  require(static_cast<bool>(lane.post([] {}, {.wait_for_room = for_ever})), "it was refused");
}

// Only this callback's return could make room, whoever else is waiting for it.
SCENARIO(a_callback_never_waits_for_its_own_return) {
  Signal go_on;
  std::function<void()> first_report;
  Executor executor({.partitions = 1,
                     .each = {.queue_capacity = 1},
                     .on_error = [&](const Failure&) { std::exchange(first_report, [] {})(); }});
  const Lane lane = executor.lane(0);
  const auto post_patiently = [&] { return lane.post([] {}, {.wait_for_room = for_ever}); };
  Signal answered;
  first_report = [&] {
    go_on.wait();
    const Admission admission = post_patiently();
    require(admission || admission.reason() == Reason::would_deadlock, "the wrong refusal");
    answered.raise();
  };
  lane.pause();
  const int tasks_before_the_wait = 3 - choose(2);
  for (int task = 1; task <= 3; ++task) {
    static_cast<void>(lane.post([] {}, {.max_wait = 0us}));
    if (task <= tasks_before_the_wait) {
      pass_time(50us);
    }
  }
  const Actor other([&] { require(static_cast<bool>(post_patiently()), "it was refused"); });
  yield();
  go_on.raise();
  pass_time(50us);
  lane.resume();
  answered.wait();
}

// The caller of `reset` blocks in lane 0's callback, so a watchdog hands lane 1's to another
// thread.
SCENARIO(a_blocked_reset_holds_up_no_other_lane) {
  Stage stage({.queue_capacity = 1}, 2);
  stage.lane.pause();
  stage.executor->lane(1).pause();
  stage.run({}, {}).on_done([&](Future<void>) { stage.release.wait(); });
  stage.run_in(1, {}, {}).on_done([&](Future<void>) { stage.release.raise(); });
  require(stage.executor->reset() == 2, "reset dropped the wrong number of tasks");
}

}  // namespace
}  // namespace bulkhead::model
