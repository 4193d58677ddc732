// The queue alone, with its positions and sums about to wrap.

#include "queue/lane_queue.hpp"
#include "scenarios/scenario.hpp"

#include <array>

namespace bulkhead::model {
namespace {

struct Item : detail::Task {
  static constexpr detail::TaskOps no_operations{};

  Item() : Task(no_operations) {}

  Data payload;
  int weight = 1;
  int takes = 0;
  bool accepted = false;
  int begun_at = 0;
  int returned_at = 0;
};

class Queue {
 public:
  Queue(int slots, int places)
      : slots_(slots), queue_(terms(slots, places), slots + places, ~std::uint64_t{2}) {}

  Reason find_place(detail::Place& place, int weight, bool may_queue) {
    return queue_.find_easy_place(place, weight, may_queue)
               ? Reason::none
               : queue_.find_place(place, weight, may_queue, [] { return false; });
  }

  Reason submit(int weight = 1, bool may_queue = true) {
    Item& item = items_.at(used_++);
    item.weight = weight;
    item.payload.add();
    item.begun_at = ++time_;
    detail::Place place{};
    do {
      if (const Reason reason = find_place(place, weight, may_queue); reason != Reason::none) {
        return reason;
      }
    } while (!queue_.publish(place, weight, &item));
    item.accepted = true;
    item.returned_at = ++time_;
    return Reason::none;
  }

  /// Frees `held`, if there is one, in the step that takes the next.
  Item* take(const Item* held = nullptr) {
    const int weight = held != nullptr ? held->weight : 0;
    in_use_ -= weight;
    detail::Entry entry;
    bool contended = false;
    if (queue_.free_and_take(weight, entry, contended) != detail::LaneQueue::Step::took) {
      return nullptr;
    }
    auto* item = static_cast<Item*>(entry.task);
    item->payload.add();
    require(++item->takes == 1, "a task was taken twice");
    require(entry.weight == item->weight, "a task came out with another weight");
    in_use_ += item->weight;
    require(in_use_ <= slots_, "more slots are in use than there are");
    if (slots_ == 1) {
      require_turn(*item);
    }
    return item;
  }

  void free(const Item& item) {
    in_use_ -= item.weight;
    require(queue_.free(item.weight), "an ungated queue asked for the lock");
  }

  void serve() {
    for (const Item* item = take(); item != nullptr; item = take(item)) {
    }
  }

  void require_all_taken() {
    serve();
    for (const Item& item : items_) {
      require(item.takes == (item.accepted ? 1 : 0), "a task was lost, or a refused one was taken");
    }
    require(queue_.load() == 0, "slots were leaked");
  }

  detail::LaneQueue* operator->() { return &queue_; }

 private:
  static detail::Terms terms(int slots, int places) {
    detail::Terms terms;
    terms.slots = slots;
    terms.places = places;
    return terms;
  }

  void require_turn(const Item& taken) {
    in_turn_.add();
    for (const Item& other : items_) {
      require(!other.accepted || other.takes == 1 || other.returned_at > taken.begun_at,
              "a task overtook one that was accepted before it began");
    }
  }

  int slots_;
  detail::LaneQueue queue_;
  std::array<Item, 16> items_;
  Data in_turn_;
  int used_ = 0;
  int in_use_ = 0;
  int time_ = 0;
};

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
