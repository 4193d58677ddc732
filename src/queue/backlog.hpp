#pragma once

#include "queue/label.hpp"
#include "queue/lane_queue.hpp"
#include "queue/task_list.hpp"

#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// The oldest entries of a lane, moved out of its ring so that any of them can be removed.
///
/// An entry moves at most once and a removed one leaves nothing behind, so a million cancellations
/// behind a stuck head take constant time each and no memory.
///
/// Unless it says otherwise, a call needs the lane's lock and comes between `open` and `close`.
/// An entry is counted as granted before the head passes it, and its weight is freed before that
/// makes another granted, so a submitter never sees less room than there was, or more than there
/// is.
class Backlog {
 public:
  explicit Backlog(LaneQueue& queue) noexcept : queue_(queue), slots_(queue.terms().open_slots()) {}

  /// Stops takers from changing the queue without the lock.
  void open() noexcept {
    for (now_ = queue_.progress(); !now_.gated; now_ = queue_.progress()) {
      queue_.granted_.store(now_.head, releasing);
      owed_sum_ = pulled_sum();
      queue_.granted_sum_.store(owed_sum_, releasing);
      queue_.progress_.advance(now_, {now_.head, now_.released, true});
    }
  }

  /// Only now do others learn of ready tasks, so the caller must then offer them.
  void close() noexcept {
    if (has_ready_.load(relaxed) == ready_.empty()) {
      has_ready_.store(!ready_.empty(), relaxed);
      has_news_ = has_news_ || !ready_.empty();
    }
    Task* first = ready_.empty() ? waiting_.front() : ready_.front();
    oldest_.store(std::bit_cast<std::uint64_t>(first != nullptr ? Label::of(*first) : Label(1)),
                  relaxed);
    if (first == nullptr || has_news_) {
      set({now_.head, now_.released, first != nullptr});
    }
  }

  /// Moves the ring's oldest task here and returns it, or null if there is none.
  Task* pull() noexcept {
    for (;;) {
      const std::uint64_t sum = queue_.ring_.sum_at(now_.head);
      const std::int64_t weight = lead(sum, pulled_sum());
      if (weight <= 0) {
        return nullptr;
      }
      Task* task = queue_.ring_.task_at(now_.head);
      const bool holds =
          task == nullptr || (waiting_.empty() && lead(sum, now_.released) <= slots_);
      if (holds) {
        count_granted(weight);
      }
      if (task != nullptr) {
        queue_.note_taken(task);
        queue_.ring_.prefetch(now_.head, sum, 2);  // Most are `Removable`.
        add(holds ? Shelf::ready : Shelf::waiting, *task);
      }
      set({now_.head + 1, now_.released, true});
      if (task != nullptr) {
        return task;
      }
    }
  }

  /// The task that so many more pulls would come before, or null. The gate keeps it in the ring.
  [[nodiscard]] Task* peek(std::uint64_t pulls) const noexcept {
    const std::uint64_t position = now_.head + pulls;
    Task* task = lead(queue_.ring_.sum_at(position), pulled_sum()) > 0
                     ? queue_.ring_.task_at(position)
                     : nullptr;
    queue_.note_taken(task);
    return task;
  }

  /// PERMITS IN THE RING. No worker comes for a permit, so the lock's holders must grant it. While
  /// one waits here they promise to look at the ring when nothing waits any more, and later ones
  /// may stay there without taking the lock. Those publish and then read the promise; the holder
  /// withdraws it and then reads the tail.
  void promise_to_pull() noexcept {
    if (!will_pull_.load(relaxed)) {
      will_pull_.store(true, relaxed);
    }
  }

  /// Whether a promise calls for the next entry to be pulled now.
  bool owes_pull() noexcept {
    if (!waiting_.empty()) {
      return false;
    }
    if (lead(owed_sum_, pulled_sum()) <= 0 && will_pull_.load(relaxed)) {
      will_pull_.store(false);
      owed_sum_ = queue_.ring_.find_tail().sum_before;
    }
    return lead(owed_sum_, pulled_sum()) > 0;
  }

  /// The sum of the last entry that has left the ring.
  [[nodiscard]] std::uint64_t pulled_sum() const noexcept {
    return queue_.ring_.sum_at(now_.head - 1);
  }

  /// The weight of the entries that have left the ring and are not pending.
  [[nodiscard]] std::uint64_t granted_weight() const noexcept {
    return queue_.granted_sum_.load(relaxed) - queue_.origin_;
  }
  [[nodiscard]] std::int64_t free_slots() const noexcept {
    return slots_ - lead(queue_.granted_sum_.load(relaxed), now_.released);
  }

  /// Gives the oldest waiting task its slots and returns it, or null if they are not free.
  Task* grant() noexcept {
    Task* task = waiting_.front();
    if (task == nullptr || Label::of(*task).weight() > free_slots()) {
      return nullptr;
    }
    add(Shelf::ready, unlink(waiting_, nullptr));
    return task;
  }

  void free(int weight) noexcept { set({now_.head, now_.released + weight, true}); }

  /// Takes out the task after `previous` in one of the two lists. Its weight is not yet freed.
  Task& unlink(TaskList& list, Task* previous) noexcept {
    Task& task = list.remove_after(previous);
    mark(task, Shelf::none);
    queue_.note_taken(&task);
    if (&list == &waiting_) {
      count_granted(Label::of(task).weight());
    }
    return task;
  }

  /// Submitters obey `terms` once this returns. Pull what they had published, then `adopt_terms`:
  /// tasks that were accepted as holding slots keep them.
  void announce_terms(Terms terms) noexcept {
    queue_.terms_.store(std::bit_cast<std::uint64_t>(terms), relaxed);
    interrupt_submitters();
  }
  void interrupt_submitters() noexcept { queue_.ring_.interrupt(); }
  void adopt_terms() noexcept { slots_ = queue_.terms().open_slots(); }

  /// Tasks that hold their slots and have not started.
  TaskList& ready() noexcept { return ready_; }
  /// Pending tasks, all younger than the ready ones.
  TaskList& waiting() noexcept { return waiting_; }
  TaskList& on(Shelf shelf) noexcept { return shelf == Shelf::ready ? ready_ : waiting_; }

  // These need no lock.
  [[nodiscard]] Label oldest() const noexcept {
    return std::bit_cast<Label>(oldest_.load(relaxed));
  }
  /// Read it after the queue's progress.
  [[nodiscard]] bool has_ready() const noexcept { return has_ready_.load(relaxed); }
  [[nodiscard]] bool will_pull() const noexcept { return will_pull_.load(); }

 private:
  void add(Shelf shelf, Task& task) noexcept {
    mark(task, shelf);
    on(shelf).push(task);
  }

  static void mark(Task& task, Shelf shelf) noexcept {
    if (Removable* removable = Removable::from(&task)) {
      removable->shelf = shelf;
    }
  }

  // The sum is published by the count, which readers load first.
  void count_granted(std::int64_t weight) noexcept {
    queue_.granted_sum_.store(queue_.granted_sum_.load(relaxed) + weight, releasing);
    queue_.granted_.store(queue_.granted_.load(relaxed) + 1, releasing);
    has_news_ = true;
  }

  void set(const Progress& next) noexcept {
    queue_.progress_.advance(now_, next);  // Gated, so it cannot fail.
    now_ = next;
    has_news_ = false;
  }

  Atomic<bool> has_ready_;
  LaneQueue& queue_;
  std::int64_t slots_;
  Progress now_{};
  std::uint64_t owed_sum_ = 0;  // The tail's, when the last promise was withdrawn.
  bool has_news_ = false;       // A store that readers are sure to see only after the next `set`.
  TaskList ready_;
  TaskList waiting_;
  Atomic<std::uint64_t> oldest_;
  alignas(cache_line) Atomic<bool> will_pull_;
};

}  // namespace bulkhead::detail
