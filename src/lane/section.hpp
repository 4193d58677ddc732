#pragma once

#include "lane/aftermath.hpp"
#include "lane/lane_core.hpp"
#include "lane/watched.hpp"

#include <cstddef>
#include <cstdint>
#include <mutex>

namespace bulkhead::detail {

/// Holds a lane's lock and its gate for a scope. It runs no user code. At the end it gives out the
/// slots that have come free, and wakes whoever that concerns.
class Section {
 public:
  explicit Section(Aftermath& aftermath) noexcept;
  /// For a caller that has already locked the lane's mutex.
  Section(Aftermath& aftermath, std::adopt_lock_t) noexcept;
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section();

  // From the ring to the backlog.
  /// False if the ring was empty. `doomed` is about to be dropped, so it gets no timer.
  bool pull(const Watched* doomed = nullptr) noexcept;
  void pull_all() noexcept;
  /// Up to the entry whose sum is `ticket`.
  void pull_through(std::uint64_t ticket) noexcept;
  /// The same, but it stops once a permit waits, behind which this one may stay in the ring.
  void see_to_permit(std::uint64_t ticket) noexcept;

  /// Frees the slots of an entry that has been counted as ended.
  void free(int weight) noexcept;
  /// Gives the oldest task that holds its slots, unless there is user code to run first.
  bool take(Entry& entry) noexcept;

  // Dropping. A count is of the tasks that were dropped.
  void cancel(Watched& watched) noexcept;
  std::size_t drop_pending(Reason reason) noexcept;
  std::size_t drop_unstarted(Reason reason) noexcept;
  std::size_t drop_heavier_than(std::int64_t slots, Reason reason) noexcept;

  /// Of the pending tasks that are in the backlog.
  template <class Matches>
  std::size_t drop_pending_if(Matches matches, Reason reason) noexcept {
    std::size_t dropped = 0;
    backlog_.waiting().for_each_match(matches, [&](Task* previous) {
      drop(backlog_.waiting(), previous, reason);
      ++dropped;
    });
    return dropped;
  }

  /// Tasks that hold slots keep them.
  void set_terms(Terms terms) noexcept;

  /// Hands its slots to a permit that is out of the queue, or drops it if it is too late.
  void grant_permit(Watched& watched) noexcept;
  /// Starts the timer of a running task or a held permit.
  void start_timer(Watched& watched, Nanos time) noexcept;
  /// Ends what is due. `budget` is as for `TimerWheel::pop_due`.
  void expire(Nanos time, int& budget) noexcept;

 private:
  void grant_all() noexcept;
  void on_granted(Task& task) noexcept;
  void drop(TaskList& list, Task* previous, Reason reason) noexcept;
  void end_unstarted(Task& task, Reason reason) noexcept;
  void time_out_task(Watched& watched) noexcept;
  void time_out_permit(Watched& watched) noexcept;

  LaneCore& lane_;
  Backlog& backlog_;
  Aftermath& aftermath_;
  Nanos ring_by_ = never;
  bool noted_peaks_ = false;
};

/// Why a queued entry may no longer start, if it may not.
inline Reason too_late(const Watched& watched) noexcept {
  if (watched.cancelled.load()) {
    return Reason::cancelled;
  }
  return has_passed(watched.start_by) ? Reason::expired : Reason::none;
}

/// When a lane's alarm should ring for a timer that is set at `time`.
///
/// Early, so that the timekeeper has sorted a long queue by the time that anything is due, and so
/// that a task that ends in good time leaves no alarm set for an hour.
constexpr Nanos alarm_time(Nanos time, Nanos due) noexcept {
  constexpr Nanos longest_notice = 100 * millisecond;
  return due <= time ? time : time + std::min((due - time) / 2, longest_notice);
}

}  // namespace bulkhead::detail
