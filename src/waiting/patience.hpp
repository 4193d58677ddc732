#pragma once

#include "platform/sync.hpp"

#include <algorithm>
#include <cstddef>
#include <thread>
#include <utility>

namespace bulkhead::detail {

/// Lets a short time pass, keeping the CPU and touching no shared memory. Gives the time.
inline Nanos busy_wait(Nanos time, Nanos length) noexcept {
  for (const Nanos until = time + length; time < until; time = now()) {
    cpu_relax();
  }
  return time;
}

/// Decides, from one thread's recent waits, whether and how it spins before it sleeps.
///
/// Spinning wins when the wait is shorter than a wake-up, and only burns CPU otherwise, so a thread
/// spins while that keeps working and tries again ever more rarely when it does not. Yielding lets
/// the awaited thread run when they share a core, but costs a whole scheduler slice beside a
/// CPU-bound stranger, so a thread that has lost one stops yielding for a while.
///
/// Two threads that yield to each other look busy to Linux, which leaves them on one CPU for many
/// milliseconds while others are idle. Only a wake-up looks for an idle one, so a thread that keeps
/// taking turns sleeps now and then.
class Patience {
 public:
  [[nodiscard]] bool willing() const noexcept {
    return credit_ > 0 && turns_ < turns_before_sleep_;
  }

  /// True if `ready()` came true. `time` follows the clock.
  template <class Ready>
  bool spin(Nanos& time, Nanos until, Ready ready) noexcept {
    const Nanos yield_from = crowded_ && may_yield(time) ? time : time + busy_spin;
    Nanos budget = may_yield(time) ? longest_spin : busy_spin;
    Nanos last_step = 0;
    while (!poll(ready, time < yield_from ? polls_per_clock_read : 1)) {
      if (budget <= 0 || time >= until) {
        --credit_;
        return false;
      }
      const Nanos before = std::exchange(time, time < yield_from ? now() : yield(time));
      last_step = time - before;
      budget -= std::min(last_step, lone_yield);  // What other threads ran for is not wasted.
    }
    if (!crowded_) {
      turns_ = 0;
      turns_before_sleep_ = fewest_turns;
    } else if (last_step > lone_yield && last_step < longest_turn) {
      ++turns_;
    }
    credit_ = full_credit;
    retry_gap_ = 0;
    return true;
  }

  /// Lets a short time pass without touching shared memory, and gives the time.
  Nanos pause(Nanos time, Nanos length) noexcept {
    for (const Nanos until = time + length; time < until;) {
      cpu_relax();
      time = crowded_ && may_yield(time) ? yield(time) : now();
    }
    return time;
  }

  /// After a sleep that ended `waited` after the wait began. `excused` is the part of that which
  /// producers spent on waking others.
  void slept(Nanos waited, Nanos excused = 0) noexcept {
    lost_ = 0;  // Nothing was waiting after it.
    if (std::exchange(turns_, 0) >= turns_before_sleep_) {
      turns_before_sleep_ = std::min(2 * turns_before_sleep_, most_turns);
    }
    if (credit_ == 0 && waited - excused < worth_a_try && ++short_sleeps_ > retry_gap_) {
      credit_ = 1;
      short_sleeps_ = 0;
      retry_gap_ = std::min(2 * retry_gap_ + 1, longest_retry_gap);
    }
  }

  /// After the work that a wait found. The more piled up during a long yield, the less harm it did.
  void served(std::size_t tasks) noexcept {
    if (tasks >= worth_a_slice) {
      slices_earned_ = std::min(slices_earned_ + 1, most_slices_earned);
    } else if (lost_ != 0 && slices_earned_ > 0) {
      --slices_earned_;
    } else if (lost_ != 0) {
      const Nanos rest = lost_ * rest_per_loss / std::max<Nanos>(static_cast<Nanos>(tasks), 1);
      no_yield_until_ = now() + std::min(rest, second);
    }
    lost_ = 0;
  }

 private:
  // Long enough for a tiny task's round trip between two cores.
  static constexpr Nanos busy_spin = 2 * microsecond;
  // About two wake-ups, so that two threads that wait for each other can both get out of sleep.
  static constexpr Nanos longest_spin = 50 * microsecond;
  // A sleep is measured with the wake-up's own delay on top.
  static constexpr Nanos worth_a_try = 120 * microsecond;
  // A yield that takes longer than this has run another thread.
  static constexpr Nanos lone_yield = 1500;
  // After a longer one, the switch was a small part of the cost.
  static constexpr Nanos longest_turn = 20 * microsecond;
  // As long as a few wake-ups. Where no CPU is idle, the sleeps end up costing about 1%.
  static constexpr int fewest_turns = 16;
  static constexpr int most_turns = 256;
  static constexpr Nanos lost_slice = 500 * microsecond;
  // Keeps the slices that a lone task loses to yielding to 2% of the time.
  static constexpr Nanos rest_per_loss = 50;
  static constexpr std::size_t worth_a_slice = 32;
  // A stream that shares a CPU with its submitters has a few thin batches between its large ones.
  static constexpr int most_slices_earned = 8;
  // Survives the one long gap between two bursts.
  static constexpr int full_credit = 2;
  static constexpr int longest_retry_gap = 63;
  static constexpr int polls_per_clock_read = 16;

  [[nodiscard]] bool may_yield(Nanos time) const noexcept { return time >= no_yield_until_; }

  template <class Ready>
  static bool poll(Ready& ready, int times) noexcept {
    for (; !ready(); cpu_relax()) {
      if (--times == 0) {
        return false;
      }
    }
    return true;
  }

  Nanos yield(Nanos before) noexcept {
    std::this_thread::yield();
    const Nanos time = now();
    crowded_ = time - before > lone_yield;
    if (time - before > lost_slice) {
      lost_ = time - before;
    }
    return time;
  }

  int credit_ = 1;
  int short_sleeps_ = 0;
  int retry_gap_ = 0;
  int slices_earned_ = 0;
  int turns_ = 0;  // Waits that ended in a short yield to another thread.
  int turns_before_sleep_ = fewest_turns;
  bool crowded_ = false;
  Nanos lost_ = 0;
  Nanos no_yield_until_ = 0;
};

/// Waits on behalf of a user's call: spins if that has been working for this thread, then calls
/// `sleep()` until `ready()`. False if `until` came first.
template <class Ready, class Sleep>
bool spin_then_sleep(Patience& patience, Nanos until, Ready ready, Sleep sleep) {
  if (ready()) {
    return true;
  }
  const Nanos start = now();
  if (start >= until) {
    return false;
  }
  Nanos time = start;
  const bool spun = patience.willing() && patience.spin(time, until, ready);
  patience.served(1);
  if (spun) {
    return true;
  }
  for (;;) {
    sleep();
    time = now();
    if (ready()) {
      patience.slept(time - start);
      return true;
    }
    if (time >= until) {
      return false;
    }
  }
}

/// The patience of a thread that waits inside a user's call.
inline constinit thread_local Patience callers_patience;

}  // namespace bulkhead::detail
