#pragma once

#include "platform/clock.hpp"
#include "platform/scheduling.hpp"
#include "platform/sync.hpp"

#include <bulkhead/options.hpp>

#include <algorithm>
#include <thread>

namespace bulkhead::detail {

/// How one worker shares a CPU, so that a flooded lane does not hold up a quiet one.
///
/// Linux lets a waking thread in at once only if its slice is shorter than the running one's, and
/// otherwise often not before the next tick, some milliseconds later. So a worker that keeps up
/// asks for short slices, and one with a lasting backlog takes ordinary ones and offers its CPU
/// between tasks. Neither needs a privilege or passes to a child.
class Manners {
 public:
  /// Sets `hint_skipped` if the kernel has no short slices to give.
  Manners(CpuClass cpu, Atomic<bool>* hint_skipped) noexcept
      : adapts_(cpu == CpuClass::normal && set_slice(0)), gives_way_(cpu != CpuClass::latency) {
    if (cpu == CpuClass::normal && !adapts_ && hint_skipped != nullptr) {
      hint_skipped->store(true);
    }
  }

  void note_idle() noexcept {
    next_check_ = never;
    yield_after_cpu_ = never;
  }

  void note_sleep() noexcept {
    if (calm_sleeps_ < enough_sleeps && ++calm_sleeps_ == enough_sleeps && adapts_) {
      set_slice(short_slice);
    }
  }

  /// Tasks come too fast to sleep between. With short slices it would then preempt its
  /// submitters for every one.
  void note_rush() noexcept {
    if (calm_sleeps_ == enough_sleeps && adapts_) {
      set_slice(0);
    }
    calm_sleeps_ = 0;
  }

  /// `time` is when its last timed task ended. The others are too short to matter.
  bool should_give_way(Nanos time) noexcept {
    if (time == seen_) [[likely]] {
      return false;
    }
    seen_ = time;
    if (next_check_ == never && gives_way_) {
      next_check_ = time + between_yields;
    }
    if (time < next_check_) {
      return false;
    }
    // By CPU time, so that a lane that is behind only because it is starved gives nothing away.
    const Nanos used = thread_cpu_time();
    yield_after_cpu_ = std::min(yield_after_cpu_, used + lasting_backlog);
    next_check_ = time + std::max<Nanos>(yield_after_cpu_ - used, 0);
    return used >= yield_after_cpu_;
  }

  void give_way() noexcept {
    note_rush();
    std::this_thread::yield();
    yield_after_cpu_ = thread_cpu_time() + between_yields;
  }

 private:
  // A quiet lane's bursts are over by then.
  static constexpr Nanos lasting_backlog = 10 * millisecond;
  // A yield may forfeit the rest of a slice, so more of them would cost the lane its share.
  static constexpr Nanos between_yields = 750 * microsecond;
  static constexpr int enough_sleeps = 4;

  bool adapts_;
  bool gives_way_;
  int calm_sleeps_ = enough_sleeps - 1;
  Nanos seen_ = 0;
  Nanos next_check_ = never;
  Nanos yield_after_cpu_ = never;
};

}  // namespace bulkhead::detail
