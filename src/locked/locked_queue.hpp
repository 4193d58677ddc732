#pragma once

#include "locked/task_control.hpp"
#include "locked/wait_order.hpp"
#include "metrics/lane_metrics.hpp"
#include "queue/gate.hpp"
#include "queue/task_list.hpp"
#include "time/timer_wheel.hpp"

#include <cstddef>
#include <cstdint>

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
  LockedQueue(LaneQueue& queue, LaneMetrics& metrics, const Clock& clock) noexcept
      : gate_(queue), queue_(queue), metrics_(metrics), clock_(clock) {}

  Mutex& mutex() noexcept { return mutex_; }

  /// With the mutex held. The calls from here down to `end` come between these two.
  void begin(TaskList& ended) noexcept;

  // From the ring to the side list.

  void pull_all() noexcept;
  /// Up to the entry whose sum is `ticket`.
  void pull_through(std::uint64_t ticket) noexcept;
  /// The same, but it stops once a permit waits, behind which this one may stay in the ring.
  void pull_permit(std::uint64_t ticket) noexcept;

  // Slots.

  /// Frees the slots of an entry that has been counted as ended.
  void free(int weight) noexcept { gate_.free(weight); }
  /// Gives the oldest task that holds its slots, unless there is user code to run first.
  bool take(Entry& entry) noexcept;
  /// For a permit that holds its slots and is out of the queue. It is dropped if it is too late.
  void grant_permit(TaskControl& permit) noexcept;
  /// Tasks that hold slots keep them.
  void set_limits(LaneLimits limits) noexcept;
  /// The weight of the entries that have left the ring and are not pending.
  [[nodiscard]] std::uint64_t granted_weight() const noexcept { return gate_.granted_weight(); }

  // Dropping. Each count is of the tasks that were dropped.

  /// Drops it if it is queued. Its submitter last tried to publish it at `ticket`.
  void cancel(TaskControl& control, std::uint64_t ticket) noexcept;
  std::size_t drop_heavier_than(std::int64_t slots, Reason reason) noexcept;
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

  // For the deadlock detector.

  /// The oldest pending entry, or null.
  Task* first_pending() noexcept;
  /// Calls `visit(entry, is_pending)` on the unstarted entries, after `first_pending`.
  template <class Visitor>
  void for_each_unstarted(Visitor visit) noexcept;

  /// Gives out the slots that have come free, and says by when the lane's alarm must fire.
  Nanos end() noexcept;

  // These take the mutex themselves, and leave the gate alone.

  /// Makes a running task reachable by its time limit and by `request_stop`.
  void add_running(TaskControl& control, Nanos limit) noexcept;
  /// False if it has timed out.
  bool remove_running(TaskControl& control) noexcept;

  // These need no lock.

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

  Mutex mutex_;
  Gate gate_;
  const LaneQueue& queue_;
  LaneMetrics& metrics_;
  const Clock& clock_;

  TaskList ready_;
  FifoOrder waiting_;
  TaskList stoppable_;
  std::uint64_t owed_sum_ = 0;  // The tail's, when the last promise to pull was withdrawn.
  Atomic<std::uint64_t> oldest_;

  // Of the caller between `begin` and `end`.
  TaskList* ended_ = nullptr;
  Nanos alarm_by_ = never;
  bool has_noted_peaks_ = false;

  // The scan of the ring for entries that will expire.
  std::uint64_t scanned_ = 0;  // The position that it has reached.
  Nanos earliest_ = never;     // Of the entries that it has passed.
  Nanos next_scan_ = never;

  TimerWheel timers_;
  alignas(cache_line) Atomic<bool> will_pull_;
};

template <class Visitor>
void LockedQueue::for_each_unstarted(Visitor visit) noexcept {
  for (Task* entry = ready_.front(); entry != nullptr; entry = entry->next) {
    visit(*entry, false);
  }
  const auto visit_pending = [&](Task& entry) {
    visit(entry, true);
    return false;
  };
  TaskList none;
  waiting_.remove_if(std::cref(visit_pending), none);
  // An entry that has been published since `first_pending` may hold its slots.
  const bool is_blocked = !waiting_.empty();
  for (std::uint64_t at = gate_.head(); gate_.peek(at).weight > 0; ++at) {
    if (Task* entry = gate_.peek(at).task) {
      visit(*entry, is_blocked);
    }
  }
}

}  // namespace bulkhead::detail
