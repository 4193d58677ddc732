#pragma once

#include "platform/index_set.hpp"
#include "platform/sync.hpp"
#include "time/timer_wheel.hpp"
#include "waiting/event_count.hpp"

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace bulkhead::detail {

class TimerThread;

/// A timer that any thread may arm without a lock. All are made before their `TimerThread` runs.
class Alarm : Timer {
 public:
  /// Does a short stretch of work at the given time, and says when to fire next. It must not block
  /// or run user code.
  using Handler = std::function<Nanos(Nanos)>;

  explicit Alarm(TimerThread& thread, Handler handler = {}) noexcept;
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  /// Before the thread runs.
  void set_handler(Handler handler) noexcept { handler_ = std::move(handler); }

  [[nodiscard]] bool fires_by(Nanos time) const noexcept { return promised_.load() <= time; }
  [[nodiscard]] bool is_armed() const noexcept { return promised_.load() != never; }

  /// Makes it fire by `due`, and see what the caller did before. Callers rely only on the timer
  /// thread's own promise, so one that is frozen half way holds up no other's timer.
  void arm(Nanos due) noexcept {
    if (!fires_by(due)) {
      request(due);
    }
  }

 private:
  friend class TimerThread;

  void request(Nanos due) noexcept;

  Atomic<Nanos> promised_{never};   // Written by the timer thread.
  Atomic<Nanos> requested_{never};  // Lowered by callers, and taken by the timer thread.
  TimerThread& thread_;
  std::size_t index_;
  Handler handler_;
};

/// Fires an executor's alarms. Each lane keeps its own timers and has one alarm for them, so a
/// storm of timers in one lane is no traffic for the others, and most timers never get this far.
class TimerThread {
 public:
  TimerThread(std::size_t most_alarms, const Clock& clock);

  /// The thread's body. It returns after `stop`.
  void run() noexcept;
  void stop() noexcept;

  // In place of the thread, for a manual clock.

  /// False if no alarm is due.
  bool fire_one_here(Nanos time) noexcept {
    receive_requests();
    return fire_one(time);
  }
  /// No alarm is due before this.
  Nanos next_due() noexcept {
    receive_requests();
    return wheel_.next_work();
  }

 private:
  friend class Alarm;

  void receive_requests() noexcept;
  void promise(Alarm& alarm, Nanos due) noexcept;
  /// False if no alarm is due.
  bool fire_one(Nanos time) noexcept;

  std::vector<Alarm*> alarms_;
  IndexSet requests_;
  Atomic<bool> stopping_;
  EventCount requested_;
  TimerWheel wheel_;
};

}  // namespace bulkhead::detail
