// Whole executors: what goes through a lane's lock, against takers and submitters that take none.

#include "scenarios/stage.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

SCENARIO(cancellation_races_the_grant) {
  Stage stage({.queue_capacity = 3});
  const std::stop_source stop;
  Data order;
  {
    stage.post([&] { order.add(); });
    const Actor canceller([&] { stop.request_stop(); });
    stage.post([&] { require(order.read() == 1, "out of order"); }, {.stop = stop.get_token()});
    require(stage.post([&] { order.add(); }), "refused below the limit");
  }
  stage.require_as_new();
}

// The worker is stuck, so only the cancellation can end the task, whenever it comes.
SCENARIO(cancellation_races_the_submission) {
  Stage stage({.queue_capacity = 1});
  stage.occupy();
  const std::stop_source stop;
  const Actor canceller([&] { stop.request_stop(); });
  stage.run([] { fail("a cancelled task ran"); }, {.stop = stop.get_token()}).wait();
  require(stage.post() && !stage.post(), "the place did not come back exactly once");
  stage.release.raise();
}

// The token is stopped inside the submitting call, while a frozen thread may hold the lane's lock.
SCENARIO(a_stop_inside_post_takes_no_lock) {
  const std::stop_source stop;
  const Executor executor(
      {.partitions = 1,
       .context = {[&] { return std::any(stop.request_stop()); }, [](const std::any&) {}}});
  const Actor frozen([&] {
    freeze_within(30);
    executor.lane(0).open();
  });
  wait_until_idle();
  const Admission admission = executor.post([] {}, {.stop = stop.get_token()});
  require(admission.reason() == Reason::cancelled, "a cancelled task was accepted");
  thaw();
}

// The task frees the options of its own submission. They have a page, so a later read crashes.
SCENARIO(post_reads_no_options_after_publishing) {
  static const std::size_t size = getpagesize();
  static void* const page = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mprotect(page, size, PROT_READ | PROT_WRITE) == 0, "there is no page");
  Stage stage({.queue_capacity = 0});
  const std::stop_source stop;
  auto* options = new (page) TaskOptions{.stop = stop.get_token(), .max_wait = 1h};
  if (choose(2) == 1) {
    options->wait_for_room = for_ever;
    stage.post();
  }
  const auto free_options = [&] {
    std::destroy_at(options);
    mprotect(page, size, PROT_NONE);
  };
  stage.post(free_options, *options);
  stage.executor->drain();
}

// While entries move to the side list, a submitter sees neither more room nor less than there is.
SCENARIO(cancellation_keeps_the_bound) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 3, .workers = 1});
  const std::stop_source stop;
  stage.occupy();
  stage.post();
  stage.post({}, {.weight = 2});
  stage.post({}, {.weight = 2, .stop = stop.get_token()});
  int admitted = 0;
  {
    const Actor canceller([&] { stop.request_stop(); });
    require(stage.post({}, {.weight = 2}), "refused below the limit");
    admitted += stage.post() ? 1 : 0;
    admitted += stage.post() ? 1 : 0;
  }
  admitted += stage.post() ? 1 : 0;
  require(admitted == 1, "the bound is not exact");
  stage.release.raise();
}

SCENARIO(cancelling_a_heavy_head_starts_the_next) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 2});
  const std::stop_source stop;
  stage.occupy();
  const Future<void> heavy = stage.run({}, {.weight = 2, .stop = stop.get_token()});
  const Actor canceller([&] { stop.request_stop(); });
  stage.post([&] { stage.release.raise(); });
  stage.executor->drain();
}

void try_once(const Lane& lane, Data& guarded, const TaskOptions& options = {}) {
  if (const auto permit = lane.try_acquire(options)) {
    guarded.add();
  }
}

// A permit with a time limit is freed under the lock, and the next is taken without it.
SCENARIO(permits_cross_the_gate_in_order) {
  Stage stage({.queue_capacity = 0});
  Data guarded;
  const Actor other([&] { try_once(stage.lane, guarded, {.timeout = for_ever}); });
  yield();
  try_once(stage.lane, guarded);
}

// Permits and tasks exclude each other in a lane of one slot, and see each other's writes.
SCENARIO(permits_share_slots_with_tasks) {
  Stage stage({.queue_capacity = 2});
  Data guarded;
  {
    const Actor quick([&] { try_once(stage.lane, guarded); });
    stage.post([&] { guarded.add(); });
    const Permit permit = stage.lane.acquire().get();
    guarded.add();
  }
  stage.require_as_new();
}

// The permit's entry lies behind a task that nobody has taken.
SCENARIO(a_permit_returns_behind_a_task) {
  Stage stage({.max_concurrency = 2, .queue_capacity = 0, .workers = 1});
  stage.post();
  for (int round = 0; round < 9; ++round) {
    require(stage.lane.try_acquire().has_value(), "refused below the limit");
  }
  stage.require_as_new();
}

// The last may stay in the ring just as the one before it is granted. No worker can come for it.
SCENARIO(a_permit_in_the_ring_is_granted) {
  Stage stage({.max_concurrency = 3, .queue_capacity = 3, .workers = 1});
  stage.occupy();
  {
    Permit held = stage.lane.acquire({.weight = 2}).get();
    Future<Permit> first = stage.lane.acquire();
    const Actor releaser([&] { held.release(); });
    stage.lane.acquire().get().release();
    first.get().release();
  }
  stage.release.raise();
  stage.require_as_new();
}

SCENARIO(expiry_races_the_grant) {
  Stage stage({.queue_capacity = 2});
  stage.occupy();
  Future<void> expiring = stage.run([] {}, {.max_wait = 300us});
  stage.post();
  if (choose(2) == 0) {
    expiring.wait();
  }
  stage.release.raise();
  expiring.on_done([](Future<void>) {});
  stage.require_as_new();
}

// The timer thread reads the ring in place. It must come back for the entries that it has passed,
// and find its place again after a worker has moved the head.
SCENARIO(the_ring_scan_misses_no_expiry) {
  Signal go_on;
  Stage stage({.queue_capacity = 6});
  stage.post([&] { go_on.wait(); });
  stage.post({}, {.max_wait = 1ms});
  stage.post();
  if (choose(2) == 1) {
    pass_time(600us);
  }
  stage.post([&] { stage.release.wait(); });
  const Future<void> later = stage.run({}, {.max_wait = 2ms});
  go_on.raise();
  const Future<void> sooner = stage.run({}, {.max_wait = 300us});
  sooner.wait();
  later.wait();
  stage.release.raise();
}

// Its timeout or its holder frees the slot, and the permit behind it is granted or cancelled.
SCENARIO(a_permit_times_out_as_it_is_released) {
  Stage stage({.queue_capacity = 1});
  const std::stop_source stop;
  {
    Permit held = stage.lane.acquire({.timeout = 0us}).get();
    Future<Permit> next = stage.lane.acquire({.stop = stop.get_token()});
    const Actor canceller([&] { stop.request_stop(); });
    held.release();
    try {
      next.get().release();
    } catch (const Error& error) {
      require(error.reason() == Reason::cancelled, "the wrong error");
    }
  }
  stage.require_as_new();
}

// One that gives up, wherever it stands in the line, passes its turn on.
SCENARIO(a_blocked_submitter_leaves_the_line) {
  Stage stage({.queue_capacity = 0});
  const std::stop_source stop;
  stage.occupy();
  const Actor patient([&] { stage.post_patiently(); });
  const Actor leaving(
      [&] { stage.post({}, {.stop = stop.get_token(), .wait_for_room = for_ever}); });
  yield();
  stop.request_stop();
  stage.release.raise();
}

// The second timer may be set just as the lane's alarm fires for the first.
SCENARIO(no_alarm_is_lost) {
  Stage stage({.queue_capacity = 2});
  stage.lane.pause();
  const Future<void> first = stage.run({}, {.max_wait = 0us});
  yield();
  const Future<void> second = stage.run({}, {.max_wait = 0us});
  second.wait();
}

SCENARIO(a_frozen_submitter_holds_up_no_timer) {
  Stage stage({.queue_capacity = 2});
  stage.lane.pause();
  const Actor frozen([&] {
    freeze_within(40);
    stage.post({}, {.max_wait = 0us});
  });
  yield();
  stage.run({}, {.max_wait = 300us}).wait();
  thaw();
}

// The deadlock detector needs the lock of the lane's waiters, which the frozen one may hold.
SCENARIO(a_frozen_waiter_holds_up_no_timer) {
  Stage stage({.queue_capacity = 1});
  Signal is_full;
  stage.post([&] {
    is_full.wait();
    stage.post({}, {.wait_for_room = for_ever});
  });
  const Future<void> expiring = stage.run({}, {.max_wait = 300us});
  const Actor frozen([&] {
    freeze_within(60);
    stage.post({}, {.wait_for_room = for_ever});
  });
  yield();
  is_full.raise();
  expiring.wait();
  thaw();
  stage.executor->drain();
}

// If the body overruns, only the spare can run the task that releases it.
SCENARIO(a_timeout_races_the_body) {
  const int spares = 1 - choose(2);
  Stage stage({.queue_capacity = 1, .spare_workers = spares});
  const bool overruns = spares > 0 && choose(2) == 0;
  stage.run([&] { overruns ? stage.release.wait() : linger(); }, {.timeout = 300us})
      .on_done([](Future<void>) {});
  stage.post([&] { stage.release.raise(); });
  stage.require_as_new();
}

// The body may start just as the lane's alarm fires for an earlier task.
SCENARIO(no_timeout_is_lost) {
  Stage stage({.queue_capacity = 1});
  stage.post({}, {.max_wait = 0us});
  Future<void> overrunning = stage.run([&] { stage.release.wait(); }, {.timeout = 300us});
  overrunning.wait();
  stage.release.raise();
  overrunning.on_done([](Future<void>) {});
}

SCENARIO(reset_races_a_worker) {
  Stage stage({.queue_capacity = 6});
  stage.occupy();
  for (int task = 0; task < 6; ++task) {
    stage.post();
  }
  stage.release.raise();
  yield();
  stage.executor->reset();
  stage.require_as_new();
}

SCENARIO(reset_races_everything) {
  Stage stage({.queue_capacity = 2});
  {
    stage.post();
    stage.post();
    const Actor submitter([&] { require(stage.post(), "refused below the limit"); });
    stage.executor->reset();
  }
  stage.require_as_new();
}

}  // namespace
}  // namespace bulkhead::model
