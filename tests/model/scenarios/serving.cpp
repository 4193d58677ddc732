// Whole executors: sleep and wake, shared workers, futures and back-pressure.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

void meet(Stage& stage) {
  Meeting meeting;
  {
    const Actor other([&] { stage.post(meeting.party(1)); });
    stage.post(meeting.party(0));
  }
  stage.executor->drain();
}

SCENARIO(no_task_is_stranded) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 1});
  if (choose(2) == 1) {
    stage.post();
  }
  meet(stage);
}

// A burst of tiny tasks leaves one worker on its own, under a watchdog. Then that worker blocks.
SCENARIO(no_task_is_stranded_behind_a_burst) {
  const int own = 1 + choose(3);
  Stage stage({.max_concurrency = std::max(own, 2), .queue_capacity = 8, .workers = own}, 1,
              own == 1 ? 1 : 0);
  Meeting meeting;
  for (int task = 0; task < 8; ++task) {
    stage.post();
    if (task == 3 || task == 5) {
      yield();
    }
  }
  stage.post(meeting.party(0));
  stage.post(meeting.party(1));
  stage.executor->drain();
}

// The step that makes room is the last before a task that blocks.
SCENARIO(a_task_that_blocks_hides_no_room) {
  Stage stage({.queue_capacity = 3});
  stage.occupy();
  Signal got_in;
  stage.post();
  stage.post();
  stage.post([&] { got_in.wait(); });
  stage.release.raise();
  for (int task = 0; task < 3; ++task) {
    stage.post_patiently();
  }
  got_in.raise();
  stage.require_as_new();
}

// The same, for one that was waiting already and has lost the earlier places to the tasks.
SCENARIO(a_blocked_submitter_gets_the_last_place) {
  Stage stage({.queue_capacity = 3});
  stage.occupy();
  Signal got_in;
  const auto take_the_place = [&] {
    stage.post();
    yield();
  };
  stage.post(take_the_place);
  stage.post(take_the_place);
  stage.post([&] { got_in.wait(); });
  const Actor releaser([&] { stage.release.raise(); });
  stage.post_patiently();
  got_in.raise();
  stage.require_as_new();
}

SCENARIO(shared_workers_find_every_lane) {
  Stage stage({.queue_capacity = 1, .workers = 0}, 2, 2);
  if (choose(2) == 1) {
    stage.post();
  }
  Meeting meeting;
  const Actor other([&] { stage.post_to(1, meeting.party(1)); });
  stage.post(meeting.party(0));
  wait_until_idle();
  require(meeting.arrivals == 2, "a lane was left to the shared workers' alarm");
  stage.executor->drain();
}

// It may keep the one lane that it has chosen. For the others, an alarm wakes another worker.
SCENARIO(a_frozen_shared_worker_holds_up_one_lane) {
  Stage stage({.queue_capacity = 1, .workers = 0}, 3, 2);
  Signal ran;
  stage.post([] { freeze_within(80); });
  wait_until_idle();
  stage.post_to(1, [&] { ran.raise(); });
  stage.post_to(2, [&] { ran.raise(); });
  ran.wait();
  thaw();
  stage.executor->drain();
}

SCENARIO(a_busy_lane_borrows) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 1, .workers = 1}, 1, 1);
  meet(stage);
}

SCENARIO(a_frozen_submitter_holds_up_nobody) {
  const int shared = choose(2);
  Stage stage({.queue_capacity = 1, .workers = 1 - shared}, 1, shared);
  const Actor frozen([&] {
    freeze_within(40);
    stage.post();
  });
  yield();
  Signal ran;
  require(stage.post([&] { ran.raise(); }), "refused below the limit");
  ran.wait();
  thaw();
  frozen.join();
  stage.executor->drain();
}

// The slot is free before the result is published, so the caller is never refused.
SCENARIO(a_ready_future_has_freed_its_slot) {
  Stage stage({.queue_capacity = 0});
  Data data;
  for (int round = 1; round <= 2; ++round) {
    Future<void> future = stage.lane.run([&] { data.add(); });
    require(static_cast<bool>(future.admission()), "refused below the limit");
    future.wait();
    require(data.read() == round, "the task's write is not visible");
  }
  stage.lane.run([&] { data.add(); }).on_done([&](Future<void>) { data.add(); });
  stage.executor->drain();
  require(data.read() == 4, "drain returned before a callback");
}

SCENARIO(blocked_submitters_get_room) {
  Stage stage({.queue_capacity = 0});
  const auto post = [&] { stage.post_patiently(); };
  stage.post();
  const Actor other(post);
  post();
}

// The second lets the first in, and watches for room before the first has stopped watching.
SCENARIO(a_newcomer_lets_a_blocked_submitter_in) {
  Stage stage({.queue_capacity = 0});
  const auto post = [&] { stage.post_patiently(); };
  stage.occupy();
  const Actor first(post);
  yield();
  stage.release.raise();
  yield();
  post();
}

// A helper joins a weighted task, and is let go however their steps fall.
SCENARIO(helpers_come_and_go) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 2});
  stage.post(&yield, {.weight = 2});
  meet(stage);
}

}  // namespace
}  // namespace bulkhead::model
