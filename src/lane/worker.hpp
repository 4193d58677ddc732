#pragma once

#include "lane/lane_state.hpp"
#include "memory/thread_context.hpp"
#include "metrics/activity.hpp"
#include "metrics/sampler.hpp"
#include "parallel/arena.hpp"
#include "platform/sync.hpp"

#include <bulkhead/detail/future_state.hpp>

#include <cstdint>
#include <mutex>
#include <utility>

namespace bulkhead::detail {

/// What a worker is blocked on, in a task or callback, within its own executor.
struct BlockedWait {
  LaneState* lane = nullptr;
  FutureState* future = nullptr;  ///< Either this or `room` is set.
  RoomWaiters::Waiter* room = nullptr;
  Task* entry = nullptr;  ///< The one that waits for room.
  bool is_timed = false;
  Nanos since = 0;
  bool is_deadlocked = false;  ///< The detector's verdict.
};

/// One worker thread, as its tasks, the readers of stats and the deadlock detector see it.
class alignas(2 * cache_line) Worker {
 public:
  /// `home` is null for a shared worker. `index` counts within the lane or pool, spares last.
  Worker(LaneState* home, int index, Nanos time) noexcept
      : home_(home), index_(index), sampler_(time) {}

  [[nodiscard]] LaneState* home() const noexcept { return home_; }
  [[nodiscard]] bool is_shared() const noexcept { return home_ == nullptr; }
  [[nodiscard]] int index() const noexcept { return index_; }
  Activity& activity() noexcept { return activity_; }
  [[nodiscard]] const Activity& activity() const noexcept { return activity_; }
  Arena& arena() noexcept { return arena_; }

  // For its own thread.

  /// `awaitable` is null if no untimed wait could be for this task, because it has a time limit.
  [[gnu::always_inline]] void begin_task(const Task* awaitable, int weight) noexcept {
    activity_.begin(Activity::Kind::task);
    task_.store(awaitable, relaxed);
    slots_.store(weight, relaxed);
  }
  [[gnu::always_inline]] void end_task() noexcept { slots_.store(0, relaxed); }

  /// A fair lane must be told which task's slots are freed, so its control block waits here until
  /// then.
  void keep_until_freed(TaskControl& control) noexcept { unfreed_ = &control; }
  TaskControl::Owner take_unfreed() noexcept {
    return TaskControl::Owner(std::exchange(unfreed_, nullptr));
  }

  /// After a timed task: sets the share of the lane's tasks that are timed from now on.
  void note_timed_task(LaneState& lane, unsigned shift, Nanos start, Nanos end) noexcept;
  /// Between batches, so that a lane that has slowed down need not wait for its next timed task.
  void review_sampling(LaneState& lane, Nanos time) noexcept;
  /// Of its last timed task.
  [[nodiscard]] Nanos last_run_time() const noexcept { return last_run_time_; }
  [[nodiscard]] Nanos last_end() const noexcept { return last_end_; }

  /// Shows the wait to the deadlock detector and to shutdown, until `end_wait`.
  void begin_wait(BlockedWait& wait) noexcept;
  void end_wait() noexcept;

  // For the timer thread.

  /// Whether a spare may yet take the task's place, when it times out.
  void set_replaceable(bool replaceable) noexcept { is_replaceable_.store(replaceable, relaxed); }
  [[nodiscard]] bool is_replaceable() const noexcept { return is_replaceable_.load(relaxed); }
  /// Its task's control block in a fair lane. Only while its own wait is pinned.
  void set_fair_task(const DetailedControl* task) noexcept { fair_task_.store(task, relaxed); }
  [[nodiscard]] const DetailedControl* fair_task() const noexcept {
    return fair_task_.load(relaxed);
  }
  /// The slots that its task holds, or 0 in a callback.
  [[nodiscard]] int slots() const noexcept { return slots_.load(relaxed); }
  [[nodiscard]] const Task* task() const noexcept {
    return slots() > 0 ? task_.load(relaxed) : nullptr;
  }
  /// The worker whose task it is running, or helping with. Only while its wait is pinned.
  [[nodiscard]] const Worker& leader() const noexcept {
    return arena_.leader() != nullptr ? arena_.leader()->worker() : *this;
  }

  [[nodiscard]] bool is_waiting() const noexcept { return wait_.load() != nullptr; }
  /// Gives its wait, if it has one, and keeps that from ending until `unpin_wait`.
  BlockedWait* try_pin_wait() noexcept;
  void unpin_wait() noexcept { wait_mutex_.unlock(); }

 private:
  unsigned choose_shift(LaneState& lane, Nanos time, std::uint64_t tasks) noexcept;

  Activity activity_;
  Atomic<const Task*> task_;
  Atomic<int> slots_;
  Atomic<bool> is_replaceable_;
  LaneState* const home_;
  const int index_;

  Atomic<const DetailedControl*> fair_task_;
  TaskControl* unfreed_ = nullptr;
  Nanos last_run_time_ = never;
  Nanos last_end_ = 0;
  // About how many tasks a shared worker has run in lanes with low rates, and their sampling.
  std::uint64_t slow_lanes_tasks_ = 0;
  SharedSampler sampler_;

  Mutex wait_mutex_;
  Atomic<BlockedWait*> wait_;
  Arena arena_{*this};
};

}  // namespace bulkhead::detail
