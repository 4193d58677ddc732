#pragma once

#include "dispatch/shared_pool.hpp"
#include "queue/lane_queue.hpp"
#include "time/timer_thread.hpp"
#include "waiting/event_count.hpp"
#include "waiting/idle_set.hpp"

#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// The threads that may run one lane's tasks: its own workers, its spares, and the shared workers
/// that it borrows. It decides who is woken.
///
/// BURSTS. Any task may block, so a worker that leaves tasks behind wakes another. That costs as
/// much as hundreds of tiny tasks. So once a long queue of tiny tasks has shown that the lane is in
/// a burst, one worker runs them and the others stay parked. A watchdog on the timer thread looks
/// at intervals, and ends the burst if that worker has slowed down or blocked.
class LaneWorkers {
 public:
  /// Tasks that follow each other this closely gain nothing from a second worker. It is about a
  /// cache line's round trip, which is what each task costs workers that contend.
  static constexpr Nanos tiny_task = 200;

  /// `shared` is null if the lane does not borrow.
  LaneWorkers(const LaneQueue& queue, std::size_t lane, int own, int spares, SharedPool* shared,
              TimerThread& timers);

  /// After anything that may have made a task runnable: sees that a worker will look for it.
  [[gnu::always_inline]] void wake(Demand demand) noexcept {
    if (idle_.exceeds_threshold() || shared_ != nullptr) {
      find_worker(demand);
    }
  }
  /// For the end of the executor.
  void wake_all() noexcept;

  IdleSet& idle() noexcept { return idle_; }
  [[nodiscard]] bool borrows() const noexcept { return shared_ != nullptr; }
  /// Whether only one thread can ever serve the lane.
  [[nodiscard]] bool is_single() const noexcept { return own_ + spares_ == 1 && !borrows(); }

  // Shared workers. Callbacks hold no slots, so slots alone would not bound how many the lane
  // keeps.

  /// False if the lane has as many as it has slots.
  bool try_borrow() noexcept;
  /// `wake` must follow, for a worker that `try_borrow` turned away meanwhile.
  void end_borrow() noexcept;
  [[nodiscard]] int borrowed() const noexcept { return borrowed_.load(relaxed); }

  // Spares.

  /// Its own workers, and the spares that stand in just now.
  [[nodiscard]] int on_duty() const noexcept { return own_ + spares_on_duty_.load(); }
  [[nodiscard]] bool is_on_duty(int worker) const noexcept {
    return worker < own_ || worker < on_duty();
  }
  /// Under the lane's lock. False if none is free.
  bool try_activate_spare() noexcept;
  void deactivate_spare() noexcept;
  /// Where spares wait while they are off duty.
  EventCount& standby() noexcept { return standby_; }

  // Helpers of weighted tasks. One idle worker at a time polls for a task that has lasted.

  void note_weight(int weight) noexcept;
  /// The largest weight that the lane has been given.
  [[nodiscard]] int heaviest() const noexcept { return heaviest_.load(); }
  void wake_helper() noexcept;
  [[nodiscard]] bool has_poller() const noexcept { return has_poller_.load(); }
  bool try_begin_polling() noexcept { return !has_poller_.exchange(true); }
  void end_polling() noexcept { has_poller_.store(false); }

  // Bursts.

  [[nodiscard]] bool is_in_burst(Nanos time) const noexcept {
    return time < burst_until_.load(relaxed);
  }
  /// Whether the watchdog is watching a burst, and has found it going well.
  [[nodiscard]] bool is_flat_out() const noexcept { return is_watched_.load(relaxed); }
  /// Whether, since the last call, a submitter has done nothing but post and wake. Its burst then
  /// builds no queue, because each worker gets through its one task during the wake-up.
  bool has_kept_submitter_waking() noexcept {
    return keeps_submitter_waking_.load(relaxed) &&
           keeps_submitter_waking_.exchange(false, relaxed);
  }
  void extend_burst(Nanos time) noexcept;
  void end_burst() noexcept { burst_until_.store(0, relaxed); }

 private:
  void find_worker(Demand demand) noexcept;
  Nanos watch_burst(Nanos time) noexcept;

  // What a submitter reads.
  IdleSet idle_;
  SharedPool* const shared_;
  const LaneQueue& queue_;
  Atomic<bool> is_watched_;  // Written by the watchdog, which then answers for stranded tasks.

  Atomic<bool> keeps_submitter_waking_;

  alignas(cache_line) const std::size_t lane_;
  const int own_;
  const int spares_;
  Atomic<int> heaviest_{1};
  Atomic<int> spares_on_duty_;
  EventCount standby_;

  alignas(cache_line) Atomic<int> borrowed_;
  Atomic<bool> has_poller_;
  Atomic<Nanos> burst_until_;
  Alarm watchdog_;
  // The watchdog's last look.
  std::uint64_t seen_head_ = 0;
  std::uint32_t seen_activity_ = 0;
};

}  // namespace bulkhead::detail
