#pragma once

#include "locked/task_control.hpp"
#include "overload/adaptive_limit.hpp"
#include "overload/deadline_margins.hpp"
#include "overload/wait_target.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// A lane's overload controllers. `lane/overload.hpp` connects them to the rest of the lane.
class OverloadControl {
 public:
  WaitTarget& wait_target() noexcept { return wait_target_; }
  AdaptiveLimit& limit() noexcept { return limit_; }
  [[nodiscard]] const DeadlineMargins& margins() const noexcept { return margins_; }

  /// The deadline rule, for a task or permit that is about to start. It is dropped only in favour
  /// of another, so the rule never leaves a slot idle.
  template <class OthersWait>
  bool has_time_to_finish(TaskControl& control, const Clock& clock,
                          OthersWait others_wait) noexcept {
    const TaskHeader header = TaskHeader::of(control);
    if (control.deadline == never || !header.timed()) {
      return true;
    }
    const Nanos time = clock.now();
    const Nanos waited = header.age(time);
    const Nanos left = control.deadline - time;
    control.budget_class = DeadlineMargins::class_of(waited, left);
    if (!margins_.is_short(waited, left, time) || !others_wait()) {
      return true;
    }
    margins_.note_drop(control.budget_class, time);
    return false;
  }

  /// When a task or permit that `has_time_to_finish` let start has ended. A task that ran for
  /// longer than its whole budget says nothing about the queue. `waited` is `never` if that is not
  /// known.
  void note_end(const TaskControl& control, Nanos waited, Nanos time) noexcept {
    if (time < control.deadline) {
      margins_.note_in_time(control.budget_class);
    } else if (time - control.deadline < waited) {
      margins_.note_miss(control.budget_class, time);
    }
  }

  /// The weight of the task bodies that are running, while there is a `target_wait`.
  void add_running(int weight) noexcept { running_.fetch_add(weight, relaxed); }
  [[nodiscard]] std::int64_t running() const noexcept { return running_.load(relaxed); }

  /// The count of ended tasks at which the last task that its key's limit or the byte budget
  /// refused is expected to fit.
  void expect_room_at(std::uint64_t ended) noexcept { room_at_.store(ended, relaxed); }
  [[nodiscard]] std::uint64_t room_at() const noexcept { return room_at_.load(relaxed); }

 private:
  DeadlineMargins margins_;
  WaitTarget wait_target_;
  Atomic<std::int64_t> running_;
  Atomic<std::uint64_t> room_at_;
  AdaptiveLimit limit_;
};

}  // namespace bulkhead::detail
