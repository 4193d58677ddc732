#pragma once

#include "platform/sync.hpp"

#include <algorithm>

namespace bulkhead::detail {

/// Lets a short time pass, keeping the CPU and touching no shared memory. Gives the time.
inline Nanos busy_wait(Nanos time, Nanos length) noexcept {
  for (const Nanos until = time + length; time < until; time = now()) {
    cpu_relax();
  }
  return time;
}

/// Decides whether one thread spins before it sleeps.
///
/// The thread keeps a balance of time. A spin that ends its wait earns what a sleep would have
/// cost, and every spin pays for its own length. The thread spins while the balance is positive.
/// Otherwise it sleeps, and short sleeps earn a part of what a spin would have, until it tries
/// again.
class SpinPolicy {
 public:
  explicit constexpr SpinPolicy(Nanos cost_of_sleep) noexcept : cost_of_sleep_(cost_of_sleep) {}

  [[nodiscard]] bool pays() const noexcept { return balance_ > 0; }

  /// True if `ready()` came true. `time` follows the clock.
  template <class Ready>
  bool spin(Nanos& time, Nanos until, Ready ready) noexcept {
    constexpr int polls_per_clock_read = 16;
    const Nanos start = time;
    until = std::min(until, start + longest_spin);
    bool found = ready();
    for (int polls = 1; !found && time < until; ++polls) {
      cpu_relax();
      time = polls % polls_per_clock_read == 0 ? now() : time;
      found = ready();
    }
    earn((found ? cost_of_sleep_ : 0) - std::min(time - start, longest_spin));
    return found;
  }

  /// After a sleep, whose condition came true `waited` after the wait began.
  void note_sleep(Nanos waited) noexcept {
    // Only a part, because a spin may fail where a sleep was short: the awaited thread may need
    // the spinner's CPU.
    constexpr Nanos discount = 8;
    if (!pays() && waited < cost_of_sleep_) {
      earn((cost_of_sleep_ - std::max<Nanos>(waited, 0)) / discount);
    }
  }

 private:
  // A few wake-ups, so that two threads that wait for each other can both get out of sleep.
  static constexpr Nanos longest_spin = 25 * microsecond;

  // The cap lets a thread outlast one or two long gaps in a fast stream, and no more.
  void earn(Nanos amount) noexcept { balance_ = std::min(balance_ + amount, 2 * longest_spin); }

  Nanos cost_of_sleep_;
  Nanos balance_ = 1;
};

/// Waits inside a user's call: spins if that has been paying on this thread, then calls `sleep()`
/// until `ready()`. False if `until` came first.
template <class Ready, class Sleep>
bool spin_then_sleep(Nanos until, Ready ready, Sleep sleep) {
  // A caller that sleeps waits for two wake-ups, its worker's and its own, and makes that worker
  // sleep too.
  static constinit thread_local SpinPolicy policy(40 * microsecond);
  if (ready()) {
    return true;
  }
  const Nanos start = now();
  Nanos time = start;
  if (time < until && policy.pays() && policy.spin(time, until, ready)) {
    return true;
  }
  while (time < until) {
    sleep();
    time = now();
    if (ready()) {
      policy.note_sleep(time - start);
      return true;
    }
  }
  return false;
}

}  // namespace bulkhead::detail
