// The queue alone, with its positions and sums about to wrap.

#include "scenarios/queue.hpp"

namespace bulkhead::model {
namespace {

// Each task comes out once and in order, and sees what its submitter and the task before wrote.
SCENARIO(queue_keeps_order) {
  Queue queue(1, 2 * choose(2));
  const auto submit_and_serve = [&] {
    for (int round = 0; round < 2; ++round) {
      queue.submit();
      queue.submit();
      queue.serve();
    }
  };
  {
    const Actor first(submit_and_serve);
    const Actor second(submit_and_serve);
    queue.serve();
  }
  queue.require_all_taken();
}

// With as many slots as callers, none is refused, however often the other laps it.
SCENARIO(queue_has_room_for_each_caller) {
  Queue queue(2, 0);
  const auto call = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      require(queue.submit() == Reason::none, "refused below the limit");
      const Item* item = queue.take();
      while (item == nullptr) {
        item = queue.take();
      }
      queue.free(*item);
    }
  };
  {
    const Actor fast([&] { call(6); });
    call(2);
  }
  queue.require_all_taken();
}

// A permit goes through no taker, so admission alone must order it after the one before.
SCENARIO(admission_orders_permits) {
  Queue queue(1, 0);
  Data guarded;
  const auto hold = [&] {
    detail::Place place{};
    if (queue.find_place(place, 1, false) == Reason::none && queue->publish(place, 1, nullptr)) {
      guarded.add();
      require(queue->free_permit(1, place.sum_before + 1) != detail::LaneQueue::Next::needs_lock,
              "a lone permit needed the lock");
    }
  };
  const Actor first(hold);
  const Actor second(hold);
  hold();
}

// Behind a task that fills both slots, racing submitters of any weight get exactly the places.
SCENARIO(admission_is_exact) {
  constexpr int places = 3;
  Queue queue(2, places);
  queue.submit(2);
  int accepted = 0;
  const auto submit = [&] {
    for (const int weight : {2 - choose(2), 1}) {
      accepted += queue.submit(weight) == Reason::none ? 1 : 0;
    }
  };
  {
    const Actor first(submit);
    const Actor second(submit);
    require(queue.take() != nullptr && queue.take() == nullptr, "a pending task was taken");
  }
  require(accepted == places, "the bound is not exact");
  require(queue->read().pending == places, "the pending count is wrong");
}

// Slots come free one at a time. The heavy task gets them, and no light one slips past it.
SCENARIO(admission_respects_weights) {
  Queue queue(2, 2);
  queue.submit();
  queue.submit();
  const Item* first = queue.take();
  const Item* second = queue.take();
  queue.submit(2);
  const Item* heavy = nullptr;
  const auto finish = [&](const Item* light) {
    if (const Item* next = queue.take(light)) {
      require(heavy == nullptr && next->weight == 2, "a light task overtook a heavy one");
      heavy = next;
    }
  };
  {
    const Actor one([&] { finish(first); });
    const Actor other([&] { finish(second); });
    require(queue.submit(1, false) == Reason::no_slot, "a try overtook a heavy task");
    require(queue.submit() == Reason::none, "refused below the limit");
  }
  require(heavy != nullptr, "the heavy task never got its slots");
  queue.free(*heavy);
  queue.require_all_taken();
}

}  // namespace
}  // namespace bulkhead::model
