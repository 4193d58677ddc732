#pragma once

#include "dispatch/callback_pool.hpp"
#include "dispatch/cancel_watchdog.hpp"
#include "dispatch/shared_pool.hpp"
#include "dispatch/spin_permits.hpp"
#include "memory/hazard_pointer.hpp"
#include "platform/sync.hpp"
#include "time/timer_thread.hpp"
#include "waiting/event_count.hpp"

#include <bulkhead/options.hpp>

#include <cstdint>
#include <memory>
#include <span>

namespace bulkhead::detail {

/// The services that the lanes of one executor have in common.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  /// `shares` has an entry for each lane, or none if there are no shared workers.
  Runtime(const Options& options, std::size_t lanes, std::span<const int> shares, Clock clock)
      : clock_(clock),
        context_hook_(options.context),
        spin_permits_(available_cpus()),
        timers_(alarms_of_a_lane * lanes + other_alarms, clock),
        shared_pool_(options.shared_workers, shares, timers_),
        callback_pool_(lanes, timers_) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] const Clock& clock() const noexcept { return clock_; }
  [[nodiscard]] const ContextHook& context_hook() const noexcept { return context_hook_; }
  SpinPermits& spin_permits() noexcept { return spin_permits_; }
  TimerThread& timers() noexcept { return timers_; }
  SharedPool& shared_pool() noexcept { return shared_pool_; }
  CallbackPool& callback_pool() noexcept { return callback_pool_; }
  /// Where threads sleep that wait for a lane to drain.
  EventCount& lane_settled() noexcept { return lane_settled_; }
  CancelWatchdog& cancel_watchdog() noexcept { return cancel_watchdog_; }
  Alarm& deadlock_alarm() noexcept { return deadlock_alarm_; }

  // With a manual clock, whoever waits does the work of the threads.

  void set_time(Nanos time) noexcept { clock_.set(time); }
  /// Runs tasks and moves the clock until `ready()`. False if `until` comes first, or nothing is
  /// left to do.
  template <class Ready>
  bool drive(Nanos until, Ready ready) noexcept {
    const std::shared_ptr<Runtime> kept =
        weak_from_this().lock();  // A task may destroy the executor.
    while (!ready()) {
      if (clock_.now() >= until || !step(until)) {
        return false;
      }
    }
    return true;
  }

  /// Whether a task that starts now has its token stopped at once.
  [[nodiscard]] bool stops_tasks() const noexcept { return stops_tasks_.load(); }
  void begin_stopping_tasks() noexcept { stops_tasks_.store(true); }
  /// Whether no task is left, and the threads are to end.
  [[nodiscard]] bool stops_threads() const noexcept { return stops_threads_.load(); }
  void begin_stopping_threads() noexcept { stops_threads_.store(true); }

  /// Permits hold no reference, which would cost as much as the permit. When the last reference
  /// goes, the weight that they still hold is added here, and whoever brings it to 0 frees this.
  void add_late_permits(std::int64_t weight) noexcept {
    if (late_permits_.fetch_add(weight) + weight == 0) {
      HazardPointer::wait_for_none(this);
      delete this;
    }
  }

 private:
  /// Runs a callback or a task, or else moves the clock to the next alarm or `until`. False if it
  /// cannot.
  virtual bool step(Nanos until) noexcept = 0;

  static constexpr std::size_t alarms_of_a_lane = 2;  // Its timers and its burst watchdog.
  static constexpr std::size_t other_alarms = 8;

  Clock clock_;
  const ContextHook context_hook_;
  Atomic<bool> stops_tasks_;
  Atomic<bool> stops_threads_;
  SpinPermits spin_permits_;
  alignas(cache_line) TimerThread timers_;
  SharedPool shared_pool_;
  alignas(cache_line) CallbackPool callback_pool_;
  alignas(cache_line) EventCount lane_settled_;
  Alarm deadlock_alarm_{timers_};
  CancelWatchdog cancel_watchdog_{timers_};
  Atomic<std::int64_t> late_permits_;
};

}  // namespace bulkhead::detail
