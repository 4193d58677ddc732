#pragma once

#include "platform/sync.hpp"
#include "queue/lane_limits.hpp"
#include "queue/progress.hpp"
#include "queue/ring.hpp"

#include <bulkhead/outcome.hpp>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>

namespace bulkhead::detail {

struct Entry {
  Task* task = nullptr;
  int weight = 0;
};

/// A lane's bounded queue and its slot counters.
///
/// ADMISSION. Each entry carries the sum S of all weights up to it, and the lane keeps R, the
/// weight that has ended. With C slots, an entry holds its slots exactly when S - R <= C. So slots
/// go in order, nothing overtakes a heavy task, and there is no granting step for a frozen thread
/// to be in the middle of. A new entry is accepted if fewer than Q entries before it are pending.
///
/// A counter of free places was rejected: both sides would write it for every task, and with
/// weights it cannot tell who is pending. Here submitters write only cells, takers write only
/// `Progress`, and a submitter reads `Progress` only when its old copy of R says "full".
///
/// A submitter finds the tail, then reads the limits and R, then publishes. R only grows, so a
/// stale one errs towards refusing, and it is reread before a refusal. A change of limits is
/// followed by `Ring::interrupt`: a submitter either read the new limits, or published before that
/// returned, or fails to publish.
///
/// To remove an entry from the middle, the holder of the lane's lock closes the `Gate` and moves
/// the entries before it to the side list. Takers then go through the lock until that list is
/// empty. Submitters never do: they learn from `granted_` how many entries are pending there.
///
/// FAIR LANES. Slots do not go in order there, so the gate stays closed and the ring is only the
/// way in. An entry that its submitter expects to wait adds `waiting_step` to S in place of its
/// weight. The lock's holder keeps a base such that S - base packs the lane's held slots and
/// waiting tasks, so the same compare-and-swap keeps both bounds exact.
///
/// An entry with no task is a permit that got its slots at once. Takers step over it.
class LaneQueue {
 public:
  enum class Step : std::uint8_t { took, nothing, needs_lock };

  enum class Next : std::uint8_t { entry, nothing, needs_lock };

  static constexpr int waiting_step = 1 << 24;

  /// Tests start `origin` just below a wrap.
  LaneQueue(LaneLimits limits, std::size_t most_entries, std::uint64_t origin = 0)
      : limits_(std::bit_cast<std::uint64_t>(limits)),
        origin_(origin),
        ring_(most_entries + 2, origin),
        known_released_(origin),
        progress_(origin),
        granted_(origin) {}

  /// Relaxed: where it matters, it is read after a cell that `Ring::interrupt` has released.
  [[nodiscard]] LaneLimits limits(std::memory_order order = relaxed) const noexcept {
    return std::bit_cast<LaneLimits>(limits_.load(order));
  }

  /// For a fork handler: no other thread exists, and the lane's lock may be held.
  void seal_after_fork() noexcept {
    LaneLimits sealed = limits();
    sealed.sealed = 1;
    limits_.store(std::bit_cast<std::uint64_t>(sealed), relaxed);
  }

  // For submitters.

  /// Finds where a task would go, without reading a cache line that takers write. If it says false,
  /// only `find_place` can tell.
  [[gnu::always_inline]] bool find_easy_place(Place& place, int weight,
                                              bool may_queue) const noexcept {
    if (!ring_.find_tail_for_writing(place)) {
      return false;
    }
    const LaneLimits now = limits();
    // Acquire: pairs with the release in has_room(), so the cell's last taker is done with it.
    return !now.has_switch_set() && takes_weight(now, weight) && unreported_.load(relaxed) == 0 &&
           surely_fits(place, weight, known_released_.load(acquiring), static_cast<int>(now.slots),
                       places_for(now, may_queue));
  }

  /// Finds where a task would go, or why it may not. `may_follow_up(limits)` is asked only in
  /// shutdown.
  template <class MayFollowUp>
  [[gnu::always_inline]] Reason find_place(Place& place, int weight, bool may_queue,
                                           MayFollowUp may_follow_up) noexcept {
    for (;;) {
      if (!ring_.find_tail_at_once(place)) {
        place = ring_.find_tail();
      }
      const LaneLimits now = limits();
      if (const Reason reason = check_limits(now, weight, may_follow_up); reason != Reason::none)
          [[unlikely]] {
        return reason;
      }
      if (!must_report(now) &&
          has_room(place, weight, now.open_slots(), places_for(now, may_queue))) {
        return Reason::none;
      }
      if (ring_.is_tail(place)) {
        return may_queue ? Reason::queue_full : Reason::no_slot;
      }
    }
  }

  /// Why the lane refuses a task of that weight, however much room it has.
  template <class MayFollowUp>
  static Reason check_limits(LaneLimits limits, int weight, MayFollowUp may_follow_up) noexcept {
    if (limits.restricted() &&
        (limits.closed != 0 || limits.sealed != 0 || !may_follow_up(limits))) {
      return Reason::closed;
    }
    return takes_weight(limits, weight) ? Reason::none : Reason::bad_weight;
  }

  struct FairLoad {
    std::int64_t held;
    std::int64_t waiting;
    bool is_reserved;  ///< The free slots are being kept for a heavy task.
  };

  void prefetch_fair_load() const noexcept { __builtin_prefetch(&fair_base_); }

  /// Of a fair lane. It is right only if `tail` is still the tail.
  [[nodiscard]] FairLoad fair_load(const Place& tail) const noexcept {
    // Acquire: pairs with the release in Gate::store_fair_load(), so the tasks that have ended are
    // done.
    const std::int64_t packed =
        std::max<std::int64_t>(lead(tail.sum_before, fair_base_.load(acquiring)), 0);
    return {packed % waiting_step, packed / waiting_step, is_reserved_.load(relaxed)};
  }

  /// If it fails, find a place again.
  [[gnu::always_inline]] bool publish(const Place& place, int weight, Task* task) noexcept {
    // A permit has no record, and takes over from whoever freed its slots.
    task != nullptr ? tsan::release(task) : tsan::acquire(&progress_);
    return ring_.publish(place, weight, task);
  }

  /// Counts entries that have ended and whose callbacks have yet to run. While there are more of
  /// them than the lane may hold, it refuses as if it were full.
  void add_unreported(std::int64_t count) noexcept {
    [[maybe_unused]] const std::int64_t before = unreported_.fetch_add(count);
    assert(before + count >= 0);
  }
  [[nodiscard]] std::int64_t unreported() const noexcept { return unreported_.load(); }

  [[nodiscard]] bool must_report(LaneLimits limits) const noexcept {
    const std::int64_t count = unreported();
    return count > 0 && count > static_cast<std::int64_t>(limits.slots + limits.places + delayed());
  }

  // For takers.

  /// Frees `weight` and, in the same step, takes the head if it holds its slots. On `needs_lock`
  /// it has done neither. `contended` is set if another taker got in the way.
  [[gnu::always_inline]] Step free_and_take(int weight, Entry& entry, bool& contended) noexcept {
    for (;; contended = true) {
      const Progress old = progress();
      if (old.gated) [[unlikely]] {
        return Step::needs_lock;
      }
      Progress next{old.head, old.released + weight};
      const Front front = look(next);
      entry = front.entry;
      next.head = front.position + (entry.task != nullptr ? 1 : 0);
      if (next.head == old.head && weight == 0) {
        if (progress().head == old.head) {  // Or else the cells may be from a later lap.
          return Step::nothing;
        }
      } else if (progress_.advance(old, next)) {
        if (entry.task == nullptr) {
          return Step::nothing;
        }
        note_taken(entry.task);
        ring_.prefetch(front.position, front.sum_before);
        return Step::took;
      }
    }
  }

  /// Frees the weight of a task that was taken. False if that needs the lock.
  [[gnu::always_inline]] bool free(int weight) noexcept {
    for (Progress old = progress(); !old.gated; old = progress()) {
      if (progress_.advance(old, {old.head, old.released + weight})) {
        return true;
      }
    }
    return false;
  }

  /// Frees the weight of the taskless entry whose sum is `ticket`. Weight may be freed only once
  /// the head has passed it, so this needs the lock if a task is in the way. Otherwise it says
  /// whether any entry follows.
  [[gnu::always_inline]] Next free_permit(int weight, std::uint64_t ticket) noexcept {
    for (Progress old = progress(); !old.gated; old = progress()) {
      const Front front = look(old);
      if (lead(front.sum_before, ticket) < 0) {
        break;
      }
      if (progress_.advance(old, {front.position, old.released + weight})) {
        // For this thread's next permit. While others are out, another thread may be asking.
        if (old.released + weight == front.sum_before) {
          known_released_.store(old.released + weight, releasing);
        }
        return lead(ring_.sum_at(front.position), front.sum_before) > 0 ? Next::entry
                                                                        : Next::nothing;
      }
    }
    return Next::needs_lock;
  }

  /// Whether the ring held an entry a moment ago. Only a hint.
  [[nodiscard]] bool has_entry() const noexcept {
    const Progress seen = progress();
    return seen.gated || lead(ring_.sum_at(seen.head), ring_.sum_at(seen.head - 1)) > 0;
  }

  /// Whether a task holds its slots and is not yet taken.
  [[nodiscard, gnu::always_inline]] bool has_runnable() const noexcept {
    for (;;) {
      const Progress seen = progress();
      // Relaxed: the swap that `seen` comes from published it.
      if (look(seen).entry.task != nullptr || (seen.gated && has_runnable_behind_gate(seen))) {
        return true;
      }
      if (progress().head == seen.head) {
        return false;
      }
    }
  }

  [[gnu::always_inline]] void prefetch() const noexcept {
    __builtin_prefetch(&limits_);
    __builtin_prefetch(&ring_);
    __builtin_prefetch(&progress_, 1);
  }

  // For readers.

  struct Reading {
    std::uint64_t accepted;
    std::uint64_t released;  ///< Weight.
    std::uint64_t pending;
    std::int64_t held;  ///< The weight that holds slots.
  };

  /// Exact at rest. Under load no field is above what it has really reached.
  [[nodiscard]] Reading read() const noexcept {
    const Place tail = ring_.find_tail();
    const Progress seen = progress();
    const bool in_ring = lead(tail.sum_before, ring_.sum_at(seen.head - 1)) > 0;
    const std::uint64_t queued = in_ring ? ring_.distance(seen.head, tail) : 0;
    const std::uint64_t released = progress().released;
    const std::int64_t slots = limits().open_slots();
    std::uint64_t holding = 0;
    for (std::uint64_t beyond = queued; holding < beyond;) {
      const std::uint64_t middle = holding + (beyond - holding) / 2;
      const std::uint64_t sum = ring_.sum_at(seen.head + middle);
      if (lead(sum, released) <= slots || lead(sum, tail.sum_before) > 0) {  // Or overwritten.
        holding = middle + 1;
      } else {
        beyond = middle;
      }
    }
    const std::uint64_t accepted = positions_ahead(seen.head, origin_) + queued;
    if (limits(acquiring).fair != 0) {
      const FairLoad load = fair_load(tail);
      return {accepted, seen.released - origin_, static_cast<std::uint64_t>(load.waiting),
              load.held};
    }
    const std::int64_t behind_gate = pending_behind_gate(seen);
    const std::uint64_t last_held =
        behind_gate > 0 ? granted_sum_.load() : ring_.sum_at(seen.head + holding - 1);
    return {.accepted = accepted,
            .released = seen.released - origin_,
            .pending = queued - holding + behind_gate,
            .held = std::max<std::int64_t>(0, lead(last_held, progress().released))};
  }

  [[nodiscard]] std::uint64_t accepted_weight() const noexcept {
    return ring_.find_tail().sum_before - origin_;
  }

  /// The weight that is accepted and has not ended. In a fair lane, a waiting task counts as 1.
  [[nodiscard]] std::int64_t load() const noexcept {
    const Place tail = ring_.find_tail();
    if (limits(acquiring).fair != 0) {
      const FairLoad load = fair_load(tail);
      return load.held + load.waiting;
    }
    return lead(tail.sum_before, progress().released);
  }

  /// Tasks that hold a place and have yet to join the ring. Read it after `read`, and no task
  /// counts twice.
  [[nodiscard]] std::uint64_t delayed() const noexcept { return delayed_.load() / 2; }
  /// Read it before `accepted_weight`, and no task is missed.
  [[nodiscard]] bool has_delayed() const noexcept { return delayed_.load() != 0; }
  /// A number that changes whenever the lock's holder gives out slots.
  [[nodiscard]] std::uint64_t granted_count() const noexcept { return granted_.load(); }

  [[nodiscard, gnu::always_inline]] bool may_hold_more_than(std::uint64_t weight) const noexcept {
    Place tail{};
    return !ring_.find_tail_at_once(tail) ||
           lead(tail.sum_before, progress().released + weight) > 0;
  }

  [[nodiscard, gnu::always_inline]] Progress progress() const noexcept { return progress_.read(); }

  [[nodiscard]] const Ring& ring() const noexcept { return ring_; }

 private:
  friend class Gate;

  struct Front {
    std::uint64_t position;    // Of the first entry that is not a permit holding its slots.
    std::uint64_t sum_before;  // Of the entry before that.
    Entry entry;               // Empty unless it is there and holds its slots.
  };

  [[nodiscard, gnu::always_inline]] Front look(const Progress& seen) const noexcept {
    Front front{seen.head, ring_.sum_at(seen.head - 1), {}};
    for (;; ++front.position) {
      const std::uint64_t sum = ring_.sum_at(front.position);
      const std::int64_t weight = lead(sum, front.sum_before);
      // The limits come after the cell: a change of limits moves the head past all older entries.
      if (weight <= 0 || lead(sum, seen.released) > limits().open_slots()) {
        return front;
      }
      if (Task* task = ring_.task_at(front.position); task != nullptr) [[likely]] {
        front.entry = {task, static_cast<int>(weight)};
        return front;
      }
      front.sum_before = sum;
    }
  }

  static bool takes_weight(LaneLimits limits, int weight) noexcept {
    return weight == 1 || (weight > 1 && weight <= static_cast<int>(limits.slots));
  }

  static int places_for(LaneLimits limits, bool may_queue) noexcept {
    return may_queue ? static_cast<int>(limits.places) : 0;
  }

  // The first pending entry takes the total past C, and each later one adds at least 1.
  static bool surely_fits(const Place& tail, int weight, std::uint64_t released, std::int64_t slots,
                          std::int64_t places) noexcept {
    return lead(tail.sum_before + weight, released) <= slots + places;
  }

  [[gnu::always_inline]] void note_taken(const Task* task) const noexcept {
    if (tsan::present()) {
      tsan::acquire(&progress_);
      tsan::acquire(task);
    }
  }

  // The exact test. It is right only if `tail` is still the tail, which the caller finds out.
  [[gnu::always_inline]] bool has_room(const Place& tail, int weight, std::int64_t slots,
                                       std::int64_t places) noexcept {
    const Progress seen = progress();
    if (seen.released != known_released_.load(relaxed)) {
      known_released_.store(seen.released, releasing);
    }
    if (surely_fits(tail, weight, seen.released, slots, places)) {
      return true;
    }
    const auto queued = static_cast<std::int64_t>(ring_.distance(seen.head, tail));
    if (queued + pending_behind_gate(seen) < places) {
      return true;
    }
    // If the entry Q places back holds its slots, so do all before it.
    return places > 0 && queued >= places &&
           lead(ring_.sum_at(tail.index - places), seen.released) <= slots;
  }

  // In a fair lane, only the lock's holder can tell whether a new entry may have free slots.
  [[nodiscard]] bool has_runnable_behind_gate(const Progress& seen) const noexcept {
    const LaneLimits now = limits();
    return has_ready_.load(relaxed) ||
           (now.fair != 0 && lead(granted_sum_.load(relaxed), seen.released) < now.open_slots() &&
            lead(ring_.sum_at(seen.head), ring_.sum_at(seen.head - 1)) > 0);
  }

  [[nodiscard]] std::int64_t pending_behind_gate(const Progress& seen) const noexcept {
    return seen.gated ? std::max<std::int64_t>(0, positions_ahead(seen.head, granted_.load())) : 0;
  }

  Atomic<std::uint64_t> limits_;  // Written under the lane's lock.
  Atomic<std::int64_t> unreported_;
  std::uint64_t origin_;
  Ring ring_;
  alignas(cache_line) Atomic<std::uint64_t> known_released_;  // Submitters' copy of R.
  alignas(2 * cache_line) AtomicProgress progress_;
  // The count and the weight of the entries before the head that are not pending. Written under
  // the lane's lock, and valid while gated.
  Atomic<std::uint64_t> granted_;
  Atomic<std::uint64_t> granted_sum_;
  Atomic<bool> has_ready_;  // A task in the side list holds its slots. It is written as those are.
  Atomic<std::uint64_t> delayed_;  // | count: 63 bits | one is joining the ring: 1 bit |
  // Every submitter of a fair lane reads these, so they keep clear of what takers swap.
  alignas(cache_line) Atomic<std::uint64_t> fair_base_;
  Atomic<bool> is_reserved_;
};

}  // namespace bulkhead::detail
