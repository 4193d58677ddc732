// Whole executors: fair lanes, whose submitters count each key's tasks with no lock.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

// Racing submitters of different keys get exactly the slots and the places, while a worker sorts.
SCENARIO(fair_bounds_are_exact) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 2, .workers = 1, .fair = true});
  const auto submit = [&](std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      stage.post_as(key, stage.hang);
    }
  };
  {
    const Actor other([&] { submit({"a", "b", "c"}); });
    submit({"d", "e", "f"});
  }
  require(stage.accepted == 4, "the bound is not exact");
  stage.release.raise();
  stage.require_as_new();
}

// Rules 1 and 2: however its submitters race, a hung key gets one slot of two and two places of
// four.
SCENARIO(a_hung_key_gets_half_of_a_lane) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 4, .fair = true});
  int started = 0;
  const auto submit = [&] {
    for (int task = 0; task < 2; ++task) {
      stage.post_as("a", [&] {
        ++started;
        stage.release.wait();
      });
    }
  };
  {
    const Actor other(submit);
    submit();
  }
  wait_until_idle();
  submit();
  wait_until_idle();
  require(started == 1, "the key has the wrong number of slots");
  require(stage.accepted == 3, "the key has the wrong number of places");
  require(stage.post_as("b", [&] { stage.release.raise(); }), "another key was refused");
  stage.require_as_new();
}

// A key that may not run is ahead in the ring, and the next key's task needs a worker woken.
SCENARIO(a_blocked_key_strands_no_other) {
  const int shared = 2 * choose(2);
  Stage stage({.max_concurrency = 2, .queue_capacity = 3, .workers = 2 - shared, .fair = true}, 1,
              shared);
  stage.post_as("a", stage.hang);
  stage.post_as("a");
  require(stage.post_as("b", [&] { stage.release.raise(); }), "another key was refused");
  stage.require_as_new();
}

// The first waiter's key stays full. The second gets the place that comes free.
SCENARIO(a_full_key_holds_up_no_blocked_submitter) {
  Signal go_on;
  Stage stage({.max_concurrency = 2, .queue_capacity = 2, .fair = true});
  stage.post_as("a", stage.hang);
  stage.post_as("a");
  stage.post_as("b", [&] { go_on.wait(); });
  stage.post_as("c");
  const auto post_patiently = [&](const char* key) {
    require(stage.post_as(key, {}, {.wait_for_room = for_ever}), "it gave up, or was refused");
  };
  const Actor first([&] { post_patiently("a"); });
  wait_until_idle();
  const Actor releaser([&] { go_on.raise(); });
  post_patiently("d");
  stage.release.raise();
}

// Tasks of one strand, which check their order and read what the one before wrote.
class Strand {
 public:
  Stage::Body next() {
    return [this, number = ++submitted_] {
      require(last_.read() < number, "a strand ran out of order");
      linger();
      last_.add(number - last_.read());
    };
  }

 private:
  Data last_;
  int submitted_ = 0;
};

SCENARIO(a_strand_keeps_its_order) {
  Strand strand;
  Stage stage({.max_concurrency = 4, .queue_capacity = 8, .workers = 2, .fair = true});
  for (const int priority : {0, 1, 2}) {
    require(stage.post_as("a", strand.next(), {.priority = priority, .strand = 1}),
            "refused below the limit");
  }
  stage.require_as_new();
}

SCENARIO(one_slot_for_a_key_keeps_its_order) {
  Strand strand;
  Stage stage(
      {.max_concurrency = 4, .queue_capacity = 8, .workers = 2, .per_key = {.max_concurrency = 1}});
  for (int task = 0; task < 3; ++task) {
    require(stage.post_as("a", strand.next()), "refused below the limit");
  }
  stage.require_as_new();
}

// A task is cancelled or expires: in the ring, behind the head, or as the head.
SCENARIO(a_strand_outlives_a_dropped_head) {
  Strand strand;
  Stage stage({.max_concurrency = 3, .queue_capacity = 8, .workers = 2, .fair = true});
  const std::stop_source stop;
  TaskOptions doomed{.stop = stop.get_token(), .strand = 1};
  if (choose(2) == 1) {
    doomed = {.max_wait = 20us, .strand = 1};
  }
  if (choose(2) == 1) {
    stage.post_as("a", strand.next(), {.strand = 1});
  }
  stage.lane.pause();
  stage.post_as("a", strand.next(), doomed);
  const Actor canceller([&] { stop.request_stop(); });
  stage.post_as("a", strand.next(), {.strand = 1});
  stage.lane.resume();
  stage.require_as_new();
}

// A spare takes over the slot of the task that has timed out, but not its strand.
SCENARIO(a_strand_waits_for_a_body_that_overruns) {
  Strand strand;
  Stage stage(
      {.max_concurrency = 3, .queue_capacity = 4, .spare_workers = 1, .workers = 1, .fair = true});
  const auto overrun = [&, step = strand.next()] {
    stage.release.wait();
    step();
  };
  stage.post_as("a", overrun, {.timeout = 20us, .strand = 1});
  stage.post_as("a", strand.next(), {.strand = 1});
  stage.post_as("b", [&] { stage.release.raise(); });
  stage.require_as_new();
}

// A lane of one slot keeps one key's order, and loses nothing, while it changes in either
// direction.
SCENARIO(switching_fair_races_submissions) {
  Strand order;
  const bool is_fair = choose(2) == 1;
  Stage stage({.queue_capacity = 6, .fair = is_fair});
  {
    const Actor submitter([&] {
      for (int task = 0; task < 3; ++task) {
        require(stage.post_as("a", order.next()), "refused below the limit");
      }
    });
    stage.set_fair(!is_fair);
    if (choose(2) == 1) {
      stage.set_fair(is_fair);
    }
  }
  stage.require_as_new();
}

// The lane stays full throughout, so the switch must neither open a place nor lose one.
SCENARIO(switching_fair_keeps_the_bound) {
  const bool is_fair = choose(2) == 1;
  Stage stage({.queue_capacity = 2, .fair = is_fair});
  stage.occupy();
  {
    const Actor submitter([&] {
      for (const char* key : {"a", "b", "c", "d"}) {
        stage.post_as(key);
      }
    });
    stage.set_fair(!is_fair);
  }
  require(stage.accepted == 3, "the bound is not exact");
  stage.release.raise();
  stage.require_as_new();
}

}  // namespace
}  // namespace bulkhead::model
