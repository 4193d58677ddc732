#pragma once

#include "platform/clock.hpp"
#include "platform/scheduling.hpp"
#include "platform/sync.hpp"

#include <bulkhead/options.hpp>

#include <algorithm>
#include <utility>

namespace bulkhead::detail {

/// How one worker asks Linux to schedule it, so that a flooded lane does not hold up a quiet one.
///
/// Linux lets a waking thread in at once only if its slice is shorter than the running one's, and
/// otherwise often not before the next tick, some milliseconds later. So a `normal` worker that
/// keeps up has short slices. One with a lasting backlog takes ordinary ones and offers its CPU
/// between tasks. So does one in a burst, which would otherwise preempt its submitter for every
/// task.
class SchedulerHints {
 public:
  explicit SchedulerHints(CpuClass cpu) noexcept
      : cpu_(cpu), has_slices_(cpu != CpuClass::background && set_slice(short_slice)) {}

  [[nodiscard]] bool were_skipped() const noexcept {
    return cpu_ != CpuClass::background && !has_slices_;
  }

  /// The worker has run out of tasks.
  void note_idle(bool is_in_burst) noexcept {
    next_check_ = never;
    yield_after_cpu_ = never;
    use_short_slices(!is_in_burst);
  }

  /// Whether to `yield` now. `time` is when the last timed task ended: the others are too short to
  /// matter.
  bool should_yield(Nanos time) noexcept {
    if (time == std::exchange(seen_, time) || cpu_ != CpuClass::normal) [[likely]] {
      return false;
    }
    next_check_ = std::min(next_check_, time + between_yields);
    if (time < next_check_) {
      return false;
    }
    // By CPU time, so that a lane that is behind only because it is starved gives nothing away.
    const Nanos used = thread_cpu_time();
    yield_after_cpu_ = std::min(yield_after_cpu_, used + lasting_backlog);
    next_check_ = time + std::max<Nanos>(yield_after_cpu_ - used, 0);
    return used >= yield_after_cpu_;
  }

  void yield() noexcept {
    use_short_slices(false);
    yield_cpu();
    yield_after_cpu_ = thread_cpu_time() + between_yields;
  }

 private:
  // A quiet lane's own bursts are over by then.
  static constexpr Nanos lasting_backlog = 10 * millisecond;
  // A yield may forfeit the rest of a slice, so more of them would cost the lane its share.
  static constexpr Nanos between_yields = 750 * microsecond;

  void use_short_slices(bool is_short) noexcept {
    if (cpu_ == CpuClass::normal && has_slices_ && is_short != std::exchange(is_short_, is_short)) {
      set_slice(is_short ? short_slice : 0);
    }
  }

  CpuClass cpu_;
  bool has_slices_;
  bool is_short_ = true;
  Nanos seen_ = 0;
  Nanos next_check_ = never;
  Nanos yield_after_cpu_ = never;
};

}  // namespace bulkhead::detail
