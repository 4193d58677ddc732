// A taker that holds a lease on the queue, against those who read it and those who recall it.

#include "scenarios/queue.hpp"

namespace bulkhead::model {
namespace {

void fill(Queue& queue, int tasks) {
  for (int task = 0; task < tasks; ++task) {
    require(queue.submit() == Reason::none, "refused below the limit");
  }
}

void serve_by_leases(Queue& queue) {
  for (const Item* item = queue.take(); item != nullptr;) {
    item = queue.take(queue.take_leased(item, 3, [](int) {}));
  }
}

// Each task comes out once, whoever holds a lease and whoever recalls it.
SCENARIO(leases_share_a_queue) {
  Queue queue(3, 6);
  fill(queue, 7);
  queue.submit(2);
  queue.submit();
  {
    const Actor first([&] { serve_by_leases(queue); });
    const Actor second([&] { serve_by_leases(queue); });
    serve_by_leases(queue);
  }
  queue.require_all_taken();
}

// A reader never sees a step that is then taken back, nor less than was there when it began.
SCENARIO(a_lease_only_moves_forward) {
  Queue queue(2, 6);
  fill(queue, 8);
  {
    const Actor holder([&] { serve_by_leases(queue); });
    const Actor recaller([&] { queue->recall_lease(); });
    std::uint64_t released = queue->progress().released;
    for (int look = 0; look < 3; ++look) {
      const detail::Progress seen = queue->progress();
      require(detail::positions_ahead(seen.head, seen.released) >= 0, "more ended than began");
      const std::uint64_t before = std::exchange(released, seen.released);
      require(detail::lead(released, before) >= 0, "the released weight went down");
    }
  }
  queue.require_all_taken();
}

// The holder stores one more step, after a recaller has settled the count without it.
SCENARIO(a_step_after_the_verdict_is_never_read) {
  Queue queue(2, 2);
  fill(queue, 4);
  Signal leased;
  Signal recalled;
  const Actor holder([&] {
    queue.free(*queue.take_leased(queue.take(), 2, [&](int step) {
      if (step == 0) {
        leased.raise();
        recalled.wait();
        freeze_within(8);
      }
    }));
  });
  leased.wait();
  const Actor recaller([&] {
    freeze_within(14);
    queue->recall_lease();
  });
  yield();
  recalled.raise();
  yield();
  const std::uint64_t released = queue->progress().released;
  queue->recall_lease();
  require(detail::lead(queue->progress().released, released) >= 0, "the released weight went down");
  thaw();
}

// Each step gives back exactly one place, while the ring goes round.
SCENARIO(a_lease_keeps_the_bound) {
  Queue queue(1, 2);
  fill(queue, 3);
  const Actor recaller([&] { queue->recall_lease(); });
  const Item* last = queue.take_leased(queue.take(), 5, [&](int) {
    fill(queue, 1);
    require(queue.submit() == Reason::queue_full, "the bound is not exact");
  });
  queue.free(*last);
  queue.require_all_taken();
}

// Neither a holder nor a recaller can hold up the other takers by standing still.
SCENARIO(a_frozen_lease_holds_up_nobody) {
  Queue queue(3, 4);
  fill(queue, 7);
  const auto serve_until_frozen = [&] {
    freeze_within(40);
    serve_by_leases(queue);
  };
  const Actor first(serve_until_frozen);
  const Actor second(serve_until_frozen);
  yield();
  queue.serve();
  require(!queue->has_runnable(), "a task was left behind");
  thaw();
  first.join();
  second.join();
  queue.require_all_taken();
}

}  // namespace
}  // namespace bulkhead::model
