// Whole executors: the deadlock detector ends each cycle of waits, and reports nothing else.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

// Waits, and counts the verdicts of `would_deadlock`.
struct Waits {
  void wait(const Future<void>& future) {
    try {
      future.wait();
    } catch (const Error& error) {
      require(error.reason() == Reason::would_deadlock, "the wrong error");
      ++deadlocks;
    }
  }

  int deadlocks = 0;
};

// Each of two tasks waits for one that needs a slot of theirs. If both do, one is told.
SCENARIO(waits_inside_a_lane_never_hang) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 2});
  Waits waits;
  const auto wait_for_another = [&] { waits.wait(stage.run({}, {})); };
  stage.post(wait_for_another);
  stage.post(wait_for_another);
  stage.require_as_new();
  require(waits.deadlocks <= 1, "one cycle was reported twice");
}

// A task in lane 0 waits for one in lane 1, which waits for one in lane 0.
SCENARIO(a_cycle_across_lanes_ends_once) {
  const int shared = 2 * choose(2);
  Stage stage({.queue_capacity = 1, .workers = shared == 0 ? 1 : 0}, 2, shared);
  Waits waits;
  stage.post([&] { waits.wait(stage.run_in(1, [&] { waits.wait(stage.run({}, {})); }, {})); });
  stage.require_as_new();
  require(waits.deadlocks == 1, "the cycle was not reported exactly once");
}

// The child has a slot, but its parent has the only thread that could run it.
SCENARIO(a_cycle_through_the_shared_workers_ends) {
  Stage stage({.queue_capacity = 1, .workers = 0}, 2, 1);
  Waits waits;
  stage.post([&] { waits.wait(stage.run_in(1, {}, {})); });
  stage.require_as_new();
  require(waits.deadlocks == 1, "the cycle was not reported exactly once");
}

// Each lane's task waits for room in the other lane.
SCENARIO(a_cycle_of_waits_for_room_ends_once) {
  Stage stage({.queue_capacity = 0}, 2);
  Meeting meeting;
  int refused = 0;
  for (const int index : {0, 1}) {
    stage.post_to(index, [&, index] {
      meeting.party(index)();
      refused += stage.post_to(1 - index, {}, {.wait_for_room = for_ever}) ? 0 : 1;
    });
  }
  stage.require_as_new();
  require(refused == 1, "the cycle was not reported exactly once");
}

// Each lane's only worker waits on the other lane, but what the first waits for is already over, or
// is about to expire.
SCENARIO(crossed_waits_that_can_end_are_no_deadlock) {
  Stage stage({.queue_capacity = 2}, 2);
  Waits waits;
  const bool expires = choose(2) == 1;
  const auto wait_on_lane_0 = [&] { waits.wait(stage.run({}, {})); };
  stage.post([&] {
    if (expires) {
      stage.post_to(1, wait_on_lane_0);
      waits.wait(stage.run_in(1, {}, {.max_wait = 1ms}));
    } else {
      const Future<void> first = stage.run_in(1, &yield, {});
      stage.post_to(1, wait_on_lane_0);
      waits.wait(first);
    }
  });
  stage.require_as_new();
  require(waits.deadlocks == 0, "a false would_deadlock");
}

// The waits form a chain, whose last task is blocked on something that the executor cannot see.
SCENARIO(a_chain_of_waits_is_no_deadlock) {
  Stage stage({.queue_capacity = 1}, 3);
  Waits waits;
  stage.occupy();
  stage.post_to(1,
                [&] { waits.wait(stage.run_in(2, [&] { waits.wait(stage.run({}, {})); }, {})); });
  pass_time(30ms);
  stage.release.raise();
  stage.require_as_new();
  require(waits.deadlocks == 0, "a false would_deadlock");
}

// A task waits for the next of its own strand, or for one of its key that rule 1 keeps waiting.
SCENARIO(a_cycle_within_a_key_ends) {
  const bool in_strand = choose(2) == 1;
  Stage stage(
      {.max_concurrency = in_strand ? 3 : 2, .queue_capacity = 2, .workers = 2, .fair = true});
  const TaskOptions options = in_strand ? TaskOptions{.strand = 1} : TaskOptions{};
  Waits waits;
  stage.post([&] { waits.wait(stage.run({}, options)); }, options);
  stage.require_as_new();
  require(waits.deadlocks == 1, "the cycle was not reported exactly once");
}

// A spare has taken over the task's slot, but its key may still have no other.
SCENARIO(a_cycle_through_a_task_that_overran_ends) {
  Stage stage({.queue_capacity = 1, .spare_workers = 1, .fair = true});
  Waits waits;
  Signal timed_out;
  const auto overrun = [&] {
    timed_out.wait();
    waits.wait(stage.run({}, {}));
  };
  stage.run(overrun, {.timeout = 20us}).wait();
  timed_out.raise();
  stage.require_as_new();
  require(waits.deadlocks == 1, "the cycle was not reported exactly once");
}

// The lane's only thread waits for room. A task of another key has the free slot, and no thread.
SCENARIO(a_cycle_through_a_fair_lanes_threads_ends) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 1, .workers = 1, .fair = true});
  stage.post([&] {
    stage.post_as("a");
    stage.post_as("b");
    require(!stage.post({}, {.wait_for_room = for_ever}), "a full lane took a task");
  });
  stage.require_as_new();
}

// A task with a strand needs a place while its key holds a slot, and this lane has none.
SCENARIO(a_wait_for_room_in_its_own_strand_ends) {
  Stage stage({.max_concurrency = 3, .queue_capacity = 0, .workers = 2, .fair = true});
  stage.post([&] { stage.post({}, {.wait_for_room = for_ever, .strand = 1}); }, {.strand = 1});
  stage.require_as_new();
}

// The awaited task lacks only a slot that another key holds, whose task is not waiting.
SCENARIO(a_wait_behind_another_key_is_no_deadlock) {
  Stage stage({.max_concurrency = 3, .queue_capacity = 2, .workers = 3, .fair = true});
  Waits waits;
  stage.post_as("b", stage.hang);
  stage.post([&] { waits.wait(stage.run({}, {})); });
  pass_time(30ms);
  stage.release.raise();
  stage.require_as_new();
  require(waits.deadlocks == 0, "a false would_deadlock");
}

// The first has room once the second has started, so it is no reason to refuse the second.
SCENARIO(a_wait_that_has_room_is_no_deadlock) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 1});
  const auto post = [&] { stage.post_patiently(); };
  stage.occupy();
  Signal is_full;
  stage.post([&] {
    is_full.wait();
    post();
  });
  stage.post(post);
  is_full.raise();
  yield();
  stage.release.raise();
  stage.require_as_new();
}

}  // namespace
}  // namespace bulkhead::model
