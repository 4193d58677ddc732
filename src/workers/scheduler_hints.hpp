#pragma once

#include "platform/clock.hpp"
#include "platform/scheduling.hpp"

#include <bulkhead/options.hpp>

#include <utility>

namespace bulkhead::detail {

/// How one worker asks Linux to schedule it, so that a flooded lane does not hold up a quiet one.
///
/// Linux lets a waking thread in at once only if its slice is shorter than the running one's, and
/// otherwise often not before the next tick, some milliseconds later. So a `normal` worker that
/// keeps up has short slices, and one with a lasting backlog has long ones. Its share of the CPU
/// stays the same. In a burst it has ordinary ones, or it would preempt its submitter for every
/// task.
class SchedulerHints {
 public:
  explicit SchedulerHints(CpuClass cpu) noexcept
      : cpu_(cpu), has_slices_(cpu != CpuClass::background && set_slice(short_slice)) {}

  [[nodiscard]] bool were_skipped() const noexcept {
    return cpu_ != CpuClass::background && !has_slices_;
  }

  /// The worker has run out of tasks.
  void note_idle(Nanos time, bool is_in_burst) noexcept {
    if (cpu_ != CpuClass::normal) {
      return;
    }
    if (time - checked_at_ >=
        lasting_backlog / 2) {  // So that little of earlier batches counts later.
      check(time);
    }
    busy_ = 0;
    note_busy(time);
    use_slice(is_in_burst ? 0 : short_slice);
  }
  void note_busy(Nanos time) noexcept { next_check_ = time + between_checks; }

  /// A shared worker with a lasting backlog has ordinary slices, and does not read its CPU time.
  /// That call invites preemption between tasks, which a lane would be charged for.
  void note_shared_turn(Nanos time) noexcept {
    if (time - next_check_ >= lasting_backlog && cpu_ == CpuClass::normal) {
      use_slice(0);
    }
  }

  /// `time` is when the last timed task ended. The others are too short to matter.
  void note_task(Nanos time) noexcept {
    if (time >= next_check_ && cpu_ == CpuClass::normal) [[unlikely]] {
      check(time);
      if (busy_ >= lasting_backlog) {
        use_slice(long_slice);
      }
    }
  }

 private:
  // Several times the system's own, so that the host's threads get in at once too.
  static constexpr Nanos long_slice = 20 * millisecond;
  // A quiet lane's own bursts are over by then.
  static constexpr Nanos lasting_backlog = 10 * millisecond;
  static constexpr Nanos between_checks = 750 * microsecond;

  // By CPU time, so that a lane that is behind only because it blocks or is starved loses nothing.
  void check(Nanos time) noexcept {
    const Nanos used = thread_cpu_time();
    busy_ += used - std::exchange(used_, used);
    checked_at_ = time;
    note_busy(time);
  }

  void use_slice(Nanos slice) noexcept {
    if (has_slices_ && slice != std::exchange(slice_, slice)) {
      set_slice(slice);
    }
  }

  CpuClass cpu_;
  bool has_slices_;
  Nanos slice_ = short_slice;
  Nanos next_check_ = 0;
  Nanos checked_at_ = 0;
  Nanos used_ = 0;  // Its CPU time at the last check.
  Nanos busy_ = 0;  // Its CPU time since it was last idle.
};

}  // namespace bulkhead::detail
