#pragma once

#include "queue/lane_queue.hpp"
#include "scenarios/scenario.hpp"

#include <array>

namespace bulkhead::model {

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

/// A lane's queue with nothing around it, and a witness to each of its tasks.
class Queue {
 public:
  Queue(int slots, int places)
      : slots_(slots), queue_(limits(slots, places), slots + places, ~std::uint64_t{2}) {}

  Reason find_place(detail::Place& place, int weight, bool may_queue) {
    return queue_.find_easy_place(place, weight, may_queue)
               ? Reason::none
               : queue_.find_place(place, weight, may_queue, [](auto) { return false; });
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
    return accept(entry);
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
  static detail::LaneLimits limits(int slots, int places) {
    detail::LaneLimits limits;
    limits.slots = slots;
    limits.places = places;
    return limits;
  }

  Item* accept(const detail::Entry& entry) {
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

}  // namespace bulkhead::model
