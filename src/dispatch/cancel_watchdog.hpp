#pragma once

#include "platform/sync.hpp"
#include "time/timer_thread.hpp"

#include <functional>
#include <utility>

namespace bulkhead::detail {

/// Notices when a lane's user code keeps the caller of `request_stop`. The standard library calls a
/// token's callbacks one after another, so the token's tasks in other lanes have yet to hear of it.
class CancelWatchdog {
 public:
  explicit CancelWatchdog(TimerThread& timers) noexcept
      : alarm_(timers, [this](Nanos time) { return look(time); }) {}

  /// Before the timer thread runs. `cancel_stopped` cancels every task whose token is stopped, and
  /// says false if it could not reach them all.
  void set_action(std::function<bool()> cancel_stopped) noexcept {
    action_ = std::move(cancel_stopped);
  }

  /// Calls `user_code()`, and watches it unless another call is being watched.
  template <class UserCode>
  void watch(Nanos time, UserCode user_code) noexcept {
    Nanos vacant = 0;
    const bool is_watched = since_.compare_exchange(vacant, time);
    alarm_.arm(time + longest_call);
    user_code();
    if (is_watched) {
      since_.compare_exchange(time, 0);
    }
  }

 private:
  // The action reads every queue, so it is not for a caller that was merely preempted.
  static constexpr Nanos longest_call = 10 * millisecond;

  Nanos look(Nanos time) noexcept {
    Nanos since = since_.load();
    if (since != 0 && time < since + longest_call) {
      return since + longest_call;
    }
    is_due_ = is_due_ || (since != 0 && since_.compare_exchange(since, 0));
    is_due_ = is_due_ && !action_();
    return is_due_ || since_.load() != 0 ? time + millisecond : never;
  }

  Atomic<Nanos> since_;  // When the watched call began, or 0.
  bool is_due_ = false;  // Only the timer thread uses it.
  Alarm alarm_;
  std::function<bool()> action_;
};

}  // namespace bulkhead::detail
