#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/rig.hpp"

namespace bulkhead::test {

/// What a lane does, with no threads: slots go to accepted entries strictly in order. The lane is
/// taken to have a worker for every slot, so an entry that holds slots has started.
class LaneModel {
 public:
  enum class State : std::uint8_t { pending, active, ended };

  struct Entry {
    int weight = 1;
    State state = State::pending;
    Reason reason = Reason::none;
  };

  LaneModel(int slots, int places) : slots_(slots), places_(places) {}

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  [[nodiscard]] int slots_in_use() const {
    int total = 0;
    for (const Entry& entry : entries_) {
      total += entry.state == State::active ? entry.weight : 0;
    }
    return total;
  }

  [[nodiscard]] Counts counts() const {
    Counts now = totals_;
    now.active = count(State::active);
    now.pending = count(State::pending);
    return now;
  }

  [[nodiscard]] bool would_start(int weight) const {
    return count(State::pending) == 0 && fits(weight);
  }

  /// The answer at the door. It changes nothing.
  [[nodiscard]] Reason answer(int weight, bool may_queue) const {
    if (closed_) {
      return Reason::closed;
    }
    if (weight > slots_) {
      return Reason::bad_weight;
    }
    if (would_start(weight)) {
      return Reason::none;
    }
    if (!may_queue) {
      return Reason::no_slot;
    }
    return static_cast<int>(count(State::pending)) < places_ ? Reason::none : Reason::queue_full;
  }

  void refuse() { ++totals_.refused; }

  void accept(int weight) {
    ++totals_.accepted;
    entries_.push_back({.weight = weight});
    grant();
  }

  /// Ends the entry if it is in that state.
  void end(std::size_t index, State expected, Reason reason) {
    end_one(entries_[index], expected, reason);
    grant();
  }

  /// Drops every pending entry heavier than `weight`, and says how many.
  std::size_t drop_above(int weight, Reason reason) {
    const std::size_t before = count(State::pending);
    for (Entry& entry : entries_) {
      if (entry.weight > weight) {
        end_one(entry, State::pending, reason);
      }
    }
    return before - count(State::pending);
  }

  std::size_t reset() {
    const std::size_t dropped = drop_above(0, Reason::reset);
    totals_ = {.accepted = count(State::active)};
    return dropped;
  }

  void set_limits(int slots, int places) {
    slots_ = slots;
    places_ = places;
    drop_above(slots, Reason::bad_weight);
    grant();
  }

  void set_paused(bool paused) {
    paused_ = paused;
    grant();
  }

  void set_closed(bool closed) { closed_ = closed; }

 private:
  [[nodiscard]] std::size_t count(State state) const {
    return static_cast<std::size_t>(std::ranges::count(entries_, state, &Entry::state));
  }

  [[nodiscard]] bool fits(int weight) const {
    return !paused_ && slots_in_use() + weight <= slots_;
  }

  void grant() {
    for (Entry& entry : entries_) {
      if (entry.state == State::pending) {
        if (!fits(entry.weight)) {
          return;
        }
        entry.state = State::active;
      }
    }
  }

  void end_one(Entry& entry, State expected, Reason reason) {
    if (entry.state != expected) {
      return;
    }
    if (expected == State::pending) {
      ++totals_.dropped;
    } else {
      ++(reason == Reason::none ? totals_.completed : totals_.failed);
    }
    entry.state = State::ended;
    entry.reason = reason;
  }

  int slots_;
  int places_;
  bool paused_ = false;
  bool closed_ = false;
  std::vector<Entry> entries_;
  Counts totals_;
};

}  // namespace bulkhead::test
