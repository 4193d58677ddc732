#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"
#include "queue/task_list.hpp"

#include <bulkhead/detail/future_state.hpp>

#include <exception>

// How a task ends. Every ending takes these steps in this order:
//
//   count    the lane's metrics learn of the outcome
//   free     its slots and its place go back
//   wake     a worker is found for the tasks that those slots let run
//   publish  its captures are gone by now; its future becomes ready, and its callback runs
//   settle   `drain` and `shutdown` stop waiting for it
//
// `end_task` does that for a worker. For a task that ends under the lane's lock, `LockedQueue`
// counts and frees, `LaneLock` wakes, and `EndedTasks` does the rest.
namespace bulkhead::detail {

/// How a task ended on a worker. Its captures are destroyed.
struct Ending {
  Reason reason = Reason::none;
  std::exception_ptr thrown{};
  bool has_started = true;
  TaskControl* control = nullptr;
};

/// Gives the weight that the caller has yet to free: a posted task that went well has no owner to
/// tell, so its slots are freed in the step that takes the next task. The caller settles it.
int end_task(LaneState& lane, Worker& worker, Task& task, int weight, Ending ending) noexcept;

/// As `end_task`, when the body returns after its timeout has failed its future. It settles the
/// task, unless the timeout's callback is still to do so.
void end_overrun(LaneState& lane, Worker& worker, TaskControl& control, int weight) noexcept;

/// Frees the slots of a task that has been counted.
void free_slots(LaneState& lane, Worker& worker, int weight) noexcept;

/// The entries that ended, or were granted as permits, under a `LaneLock`. The destructor calls
/// `finish`, after which the executor may be gone.
class EndedTasks {
 public:
  explicit EndedTasks(LaneState& lane) noexcept : lane_(lane) {}
  EndedTasks(const EndedTasks&) = delete;
  EndedTasks& operator=(const EndedTasks&) = delete;
  ~EndedTasks() {
    if (!entries_.empty()) [[unlikely]] {
      finish();
    }
  }

  TaskList& list() noexcept { return entries_; }

  /// Runs their user code on this thread, unless it is working for another lane.
  void finish() noexcept;
  /// Leaves their user code to a callback thread.
  void hand_off() noexcept;
  /// Makes those on the list so far count towards the lane's bound until `hand_off` takes over.
  void count_as_unreported() noexcept;

 private:
  LaneState& lane_;
  TaskList entries_;
  std::int64_t counted_ = 0;
};

// The two halves of `EndedTasks::finish`, for a caller that interleaves several lanes.

/// Makes the futures of permits and timed-out tasks ready. It runs no user code.
void announce_all(LaneState& lane, TaskList& entries) noexcept;
/// Takes the entry's `NextStep`. True if that leaves it with a `report` still to take.
bool take_step(LaneState& lane, Task& entry) noexcept;
/// Gives announced entries to a callback thread.
void queue_callbacks(LaneState& lane, TaskList& entries) noexcept;

/// One turn of a callback thread in the lane.
void serve_callbacks(LaneState& lane, Activity& activity) noexcept;

/// Whether this thread is in such a turn.
bool is_serving_callbacks(const LaneState& lane) noexcept;

/// Call this before blocking. A callback that this thread has yet to run may hold the slots, or end
/// the task, that the caller is about to wait for.
void run_pending_callbacks() noexcept;

}  // namespace bulkhead::detail
