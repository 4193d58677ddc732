#pragma once

#include "dispatch/fair_share.hpp"
#include "time/timer_thread.hpp"
#include "waiting/idle_set.hpp"

#include <cstddef>
#include <span>

namespace bulkhead::detail {

/// The shared workers of an executor, and the lanes that wait for them.
///
/// A lane's own worker that is frozen holds up only that lane, but a shared one would hold up all
/// of them. So whoever relies on one while others are parked also arms an alarm, which wakes
/// another if lanes are still waiting.
class SharedPool {
 public:
  SharedPool(int workers, std::span<const int> shares, TimerThread& timers)
      : size_(workers),
        lanes_(shares),
        idle_(static_cast<std::size_t>(workers)),
        alarm_(timers, [this](Nanos time) {
          return !lanes_.empty() && idle_.wake_one(false) == IdleSet::Outcome::one_will_look
                     ? time + recheck_after
                     : never;
        }) {}

  [[nodiscard]] int size() const noexcept { return size_; }
  FairShare& lanes() noexcept { return lanes_; }
  IdleSet& idle() noexcept { return idle_; }

  /// After listing a lane. `has_work()` is asked only if a worker is idle.
  template <class HasWork>
  void wake_worker(HasWork has_work) noexcept {
    if (idle_.exceeds_threshold() && has_work() &&
        idle_.wake_one(false) == IdleSet::Outcome::one_will_look && !alarm_.is_armed()) {
      alarm_.arm(now() + recheck_after);
    }
  }

 private:
  // Long enough that a busy pool seldom wakes the timer thread for it.
  static constexpr Nanos recheck_after = 20 * millisecond;

  int size_;
  FairShare lanes_;
  alignas(cache_line) IdleSet idle_;
  alignas(cache_line) Alarm alarm_;
};

}  // namespace bulkhead::detail
