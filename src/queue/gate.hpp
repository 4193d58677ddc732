#pragma once

#include "queue/lane_queue.hpp"

#include <bit>
#include <cassert>
#include <cstdint>

namespace bulkhead::detail {

/// Exclusive use of the takers' side of a `LaneQueue`, for the holder of the lane's lock.
///
/// While the gate is closed, no taker changes the queue without that lock. Changes collect here
/// until `publish`. It stores the granted entries before the head and the released weight, so a
/// submitter never sees less room than there was, or more than there is.
class Gate {
 public:
  explicit Gate(LaneQueue& queue) noexcept : queue_(queue), slots_(queue.limits().open_slots()) {}

  /// Every other call comes between this one and `publish(false, ...)`.
  void close() noexcept {
    for (now_ = queue_.progress(); !now_.gated; now_ = queue_.progress()) {
      granted_ = now_.head;
      granted_sum_ = pulled_sum();
      store_granted();
      queue_.has_ready_.store(false, relaxed);
      queue_.progress_.advance(now_, {now_.head, now_.released, true});
    }
    published_ = now_;
  }

  /// `has_ready` says that a task which has left the ring holds its slots and awaits a worker.
  void publish(bool stays_closed, bool has_ready) noexcept {
    assert(stays_closed || (!has_ready && granted_sum_ == pulled_sum()));
    store_granted();
    queue_.has_ready_.store(has_ready, relaxed);
    now_.gated = stays_closed;
    [[maybe_unused]] const bool advanced = queue_.progress_.advance(published_, now_);
    assert(advanced);
    published_ = now_;
  }

  // The ring.

  [[nodiscard]] std::uint64_t head() const noexcept { return now_.head; }
  /// The sum of the last entry that has left the ring.
  [[nodiscard]] std::uint64_t pulled_sum() const noexcept { return ring().sum_at(now_.head - 1); }
  [[nodiscard]] const Ring& ring() const noexcept { return queue_.ring_; }

  /// The entry at `position`, which is less than a lap past the head. The closed gate keeps its
  /// record alive. Its `weight` is what it added to the sum, or 0 if there is no entry.
  [[nodiscard]] Entry peek(std::uint64_t position) const noexcept {
    const std::uint64_t sum = ring().sum_at(position);
    if (lead(sum, pulled_sum()) <= 0) {
      return {};
    }
    Task* task = ring().task_at(position);
    queue_.note_taken(task);
    return {task, static_cast<int>(sum - ring().sum_at(position - 1))};
  }

  /// Takes the oldest entry out of the ring, as a pending one. Its weight is 0 if there is none.
  /// Most entries have a control block of about `lines`.
  Entry pull(std::size_t lines) noexcept {
    const Entry entry = peek(now_.head);
    if (entry.weight > 0) {
      ++now_.head;
      if (entry.task != nullptr) {
        claim_lines(entry.task, lines);
      }
      ring().prefetch(now_.head, pulled_sum(), lines);
    }
    return entry;
  }

  /// Adds an entry whatever the lane's bounds, and gives where it went. The ring has a cell for
  /// each delayed task, and one more for each `publish`.
  Place push(Task& entry, int weight) noexcept {
    Place tail = ring().find_tail();
    while (!queue_.publish(tail, weight, &entry)) {
      tail = ring().find_tail();
    }
    return tail;
  }

  void set_delayed(std::uint64_t count, bool one_is_joining) noexcept {
    queue_.delayed_.store(2 * count + (one_is_joining ? 1 : 0));
  }

  /// Makes every submitter that has found the tail, but not yet published, start again.
  void interrupt_submitters() noexcept { queue_.ring_.interrupt(); }

  // Slots.

  [[nodiscard]] std::int64_t slots() const noexcept { return slots_; }
  [[nodiscard]] std::int64_t free_slots() const noexcept {
    return slots_ - lead(granted_sum_, now_.released);
  }
  /// The weight of the entries that have left the ring and are not pending.
  [[nodiscard]] std::uint64_t granted_weight() const noexcept {
    return granted_sum_ - queue_.origin_;
  }

  /// A pulled entry stops being pending: it gets its slots, or is about to be dropped.
  void grant(int weight) noexcept {
    ++granted_;
    granted_sum_ += weight;
    assert(lead(pulled_sum(), granted_sum_) >= 0);
  }

  void free(int weight) noexcept {
    now_.released += weight;
    assert(lead(granted_sum_, now_.released) >= 0);
  }

  /// For the part of a pulled entry's step in the sum that is no weight.
  void write_off(std::uint64_t excess) noexcept {
    granted_sum_ += excess;
    now_.released += excess;
  }

  /// Tells the submitters of a fair lane what is behind the gate.
  void store_fair_load(bool is_reserved) noexcept {
    const auto waiting = static_cast<std::uint64_t>(positions_ahead(now_.head, granted_));
    const std::uint64_t packed = waiting * LaneQueue::waiting_step + granted_sum_ - now_.released;
    queue_.is_reserved_.store(is_reserved, relaxed);
    queue_.fair_base_.store(pulled_sum() - packed, releasing);
  }

  /// Submitters obey `limits` once this returns. Pull what they had published, then `adopt_limits`,
  /// so that tasks which were accepted as holding slots keep them.
  void announce_limits(LaneLimits limits) noexcept {
    // Release: pairs with the acquire of those who see that the lane is fair, and then use its
    // tables.
    queue_.limits_.store(std::bit_cast<std::uint64_t>(limits), releasing);
    interrupt_submitters();
  }
  void adopt_limits() noexcept { slots_ = queue_.limits().open_slots(); }

 private:
  // Release: pairs with the loads in `LaneQueue::read`, which takes the count first.
  void store_granted() noexcept {
    queue_.granted_sum_.store(granted_sum_, releasing);
    queue_.granted_.store(granted_, releasing);
  }

  LaneQueue& queue_;
  std::int64_t slots_;
  Progress published_{};
  Progress now_{};
  std::uint64_t granted_ = 0;
  std::uint64_t granted_sum_ = 0;
};

}  // namespace bulkhead::detail
