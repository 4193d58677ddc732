#pragma once

#include "locked/fair_order.hpp"
#include "locked/task_control.hpp"
#include "locked/wait_order.hpp"
#include "metrics/lane_metrics.hpp"
#include "overload/overload_control.hpp"
#include "queue/byte_budget.hpp"
#include "queue/gate.hpp"
#include "queue/task_list.hpp"
#include "time/timer_wheel.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace bulkhead::detail {

/// All that is behind a lane's lock: the side list, the timers and the running tasks that have a
/// stop token. It runs no user code and wakes nobody. `LaneLock` is the way to reach it.
///
/// The side list holds the oldest entries of the lane, moved out of its ring so that any of them
/// can be removed. Those that hold their slots are `ready_`, and the rest are in a `WaitOrder`. An
/// entry moves at most once and a removed one leaves nothing behind, so a million cancellations
/// behind a stuck head take constant time each and no memory.
///
/// An entry that ends here, or is granted as a permit, is counted and has its slots freed. It then
/// goes on the caller's `ended` list, with a header that says what is left to do.
class LockedQueue {
 public:
  LockedQueue(LaneQueue& queue, LaneMetrics& metrics, ByteBudget& bytes, OverloadControl& overload,
              const Clock& clock) noexcept
      : gate_(queue),
        queue_(queue),
        metrics_(metrics),
        bytes_(bytes),
        overload_(overload),
        clock_(clock),
        capacity_(queue.limits().places),
        timers_(clock) {}

  /// Allocates what a fair lane needs, if it has yet to. One thread calls it at a time, with no
  /// lock.
  void prepare_fair();

  Mutex& mutex() noexcept { return mutex_; }

  /// With the mutex held. The calls from here down to `end` come between these two.
  void begin(TaskList& ended) noexcept;

  // Adding entries, in `extra_entries.cpp`.

  /// Gives the task a place, if there is one, and has it join the ring at `due`.
  bool try_delay(TaskControl& control, Nanos due) noexcept;
  void push_past_bounds(Task& entry) noexcept;
  /// Lets the delayed tasks that are due join the ring, and drops the others.
  std::size_t end_delays(Reason reason) noexcept;

  // From the ring to the side list.

  void pull_all() noexcept;
  /// Up to the entry whose sum is `ticket`.
  void pull_through(std::uint64_t ticket) noexcept;
  /// The same, but it stops once a permit waits, behind which this one may stay in the ring.
  void pull_permit(std::uint64_t ticket) noexcept;

  // Slots.

  /// Frees the slots of an entry that has been counted as ended. Its control block is given if it
  /// has one, and if its body has ended too.
  void free(int weight, TaskControl* finished = nullptr) noexcept;
  /// Frees the slots of a task that has overrun. Its key and its strand still count it as running.
  void free_for_spare(TaskControl& control) noexcept;
  /// Gives the oldest task that holds its slots, unless there is user code to run first.
  bool take(Entry& entry) noexcept;
  /// For a permit that holds its slots and is out of the queue. It is dropped if it is too late.
  void grant_permit(TaskControl& permit) noexcept;
  /// `set_limits` must follow.
  void configure(int queue_capacity, bool is_fair, KeyRules rules) noexcept;
  /// Tasks that hold slots keep them. It works out the places itself.
  void set_limits(LaneLimits limits) noexcept;
  /// The largest weight among the pending entries, or 0.
  [[nodiscard]] int heaviest_waiting() noexcept;
  /// The weight of the entries that have left the ring and are not pending.
  [[nodiscard]] std::uint64_t granted_weight() const noexcept { return gate_.granted_weight(); }

  // Dropping. Each count is of the tasks that were dropped. Continuations never are.

  /// Drops it if it is queued. Its submitter last tried to publish it at `ticket`.
  void cancel(TaskControl& control, std::uint64_t ticket) noexcept;
  std::size_t drop_heavier_than(std::int64_t slots, Reason reason) noexcept;
  /// For a fair lane that held permits keep from ending. Drops the waiting tasks of the keys that
  /// hold slots, and lets their continuations start.
  std::size_t unblock_keys(Reason reason) noexcept;
  /// Drops the pending entry that stands for `task`, if there is one.
  void drop_if_pending(const Task& task, Reason reason) noexcept;
  std::size_t drop_pending(Reason reason) noexcept { return drop_heavier_than(0, reason); }
  std::size_t drop_unstarted(Reason reason) noexcept;

  // Time and stop tokens.

  void start_timer(TaskControl& control, Nanos due) noexcept;
  /// Drops what has expired by `time`, until it meets a running task or a held permit that has
  /// timed out, and gives that. Each entry that it handles takes one from `budget`.
  TaskControl* expire(Nanos time, int& budget) noexcept;
  /// When to call `expire` next.
  Nanos next_expiry() noexcept;
  /// Has a running task's token stopped, unless it has none or that is already under way.
  void request_stop(TaskControl& control) noexcept;
  void request_stop_of_all() noexcept;
  /// As `cancel` and `request_stop`, for every task whose `TaskOptions::stop` is stopped.
  void cancel_stopped() noexcept;

  // For the deadlock detector.

  [[nodiscard]] bool has_keys() const noexcept { return fair_ != nullptr && fair_->has_keys(); }
  /// The oldest pending entry, or null.
  Task* first_pending() noexcept;
  /// Calls `visit(entry, is_pending)` on the unstarted entries, after `first_pending`.
  template <class Visitor>
  void for_each_unstarted(Visitor visit) noexcept;

  struct Remainder {
    Nanos alarm_by = never;         ///< When the lane's alarm must fire.
    std::uint64_t written_off = 0;  ///< A part of the queue's sum that no task will settle.
  };
  /// Gives out the slots that have come free.
  Remainder end() noexcept;

  // These take the mutex themselves, and leave the gate alone.

  /// Makes a running task reachable by its time limit and by `request_stop`.
  void add_running(TaskControl& control, Nanos limit) noexcept;
  /// False if it has timed out.
  bool remove_running(TaskControl& control) noexcept;

  // These need no lock.

  /// Null if the lane has never been fair.
  [[nodiscard]] FairOrder* fair_order() const noexcept { return fair_order_.load(acquiring); }
  /// Null unless the task's key has its bytes counted.
  Atomic<std::uint64_t>* bytes_of_key(const DetailedControl& task) const noexcept {
    return task.is_fair ? fair_order()->counters().bytes(task.cell) : nullptr;
  }
  /// Gives a task's bytes back, if it has any. `control` may be null.
  void release_bytes(TaskControl* control) noexcept;
  /// Gives back all that a submitter had reserved for a task that it did not publish.
  void unreserve(DetailedControl& task) noexcept;

  /// The header of the oldest entry in the side list. It is not timed if there is none.
  [[nodiscard]] TaskHeader oldest() const noexcept {
    return std::bit_cast<TaskHeader>(oldest_.load(relaxed));
  }
  /// PERMITS IN THE RING. No worker comes for a permit, so the lock's holders must grant it. While
  /// one waits in the side list, they promise to look at the ring when nothing waits any more, and
  /// later permits may stay there without taking the lock. Those publish and then read the promise.
  /// The holder withdraws it and then reads the tail.
  [[nodiscard]] bool will_pull() const noexcept { return will_pull_.load(); }

 private:
  bool pull(const TaskControl* to_be_dropped = nullptr) noexcept;
  bool pull_if_it_fits() noexcept;
  bool owes_pull() noexcept;
  void grant_waiting() noexcept;
  void grant_all() noexcept;
  void prefetch_permits() const noexcept;
  void scan_ring(Nanos time, int& budget) noexcept;
  void drop_queued(TaskControl& control, Reason reason) noexcept;
  void drop_granted(Task& entry, Reason reason) noexcept;
  void note_peaks_once() noexcept;
  void end_delay(TaskControl& control, bool is_to_be_dropped) noexcept;
  void announce_places() noexcept;
  [[nodiscard]] bool is_fair() const noexcept { return queue_.limits().fair != 0; }
  template <class Matches>
  std::size_t drop_waiting_if(Matches matches, Reason reason) noexcept;

  Mutex mutex_;
  Gate gate_;
  const LaneQueue& queue_;
  LaneMetrics& metrics_;
  ByteBudget& bytes_;
  OverloadControl& overload_;
  const Clock& clock_;

  TaskList ready_;
  FifoOrder fifo_;
  FairOrder* fair_ = nullptr;  // From when the lane is first fair, it is the order.
  WaitOrder* waiting_ = &fifo_;
  TaskList delayed_;
  std::uint64_t delayed_count_ = 0;
  std::uint64_t capacity_;
  TaskList stoppable_;
  std::uint64_t owed_sum_ = 0;  // The tail's, when the last promise to pull was withdrawn.
  Atomic<std::uint64_t> oldest_;

  // Of the caller between `begin` and `end`.
  TaskList* ended_ = nullptr;
  Nanos alarm_by_ = never;
  std::uint64_t written_off_ = 0;
  bool has_noted_peaks_ = false;

  // The scan of the ring for entries that will expire.
  std::uint64_t scanned_ = 0;  // The position that it has reached.
  Nanos earliest_ = never;     // Of the entries that it has passed.
  Nanos next_scan_ = never;

  TimerWheel timers_;
  alignas(cache_line) Atomic<bool> will_pull_;
  Atomic<FairOrder*> fair_order_;
  std::unique_ptr<FairOrder> fair_storage_;
};

template <class Visitor>
void LockedQueue::for_each_unstarted(Visitor visit) noexcept {
  for (Task* entry = ready_.front(); entry != nullptr; entry = entry->next) {
    visit(*entry, false);
  }
  waiting_->for_each([&](Task& entry) { visit(entry, true); });
  // An entry that has been published since `first_pending` may hold its slots.
  const bool is_blocked = !waiting_->empty();
  for (std::uint64_t at = gate_.head(); gate_.peek(at).weight > 0; ++at) {
    if (Task* entry = gate_.peek(at).task) {
      visit(*entry, is_blocked);
    }
  }
}

}  // namespace bulkhead::detail
