#pragma once

#include "waiting/patience.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {

/// How long one thread stands aside after it has lost the race for a lane's tail.
///
/// Two cores that take turns at the tail pay a cache miss each for every task. If the loser waits,
/// the winner gets a run of tasks for one miss. A chance collision is not worth much delay, so the
/// wait grows only while losses follow each other closely.
class Deference {
 public:
  void stand_aside() noexcept {
    const Nanos time = now();
    const bool is_rivalry = time - std::exchange(last_loss_, time) < calm;
    wait_ = is_rivalry ? std::min(2 * wait_, longest_wait) : first_wait;
    busy_wait(time, wait_);
  }

 private:
  // A few round trips between distant cores.
  static constexpr Nanos first_wait = 1 * microsecond;
  // Less than the wake-up that any post may have to make.
  static constexpr Nanos longest_wait = 8 * microsecond;
  // Long enough for several rivals to have a run each.
  static constexpr Nanos calm = 50 * microsecond;

  Nanos wait_ = first_wait;
  Nanos last_loss_ = 0;
};

inline constinit thread_local Deference callers_deference;

}  // namespace bulkhead::detail
