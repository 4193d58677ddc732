#pragma once

#include "lane/lane_state.hpp"
#include "queue/task_list.hpp"

#include <cstdint>
#include <vector>

namespace bulkhead::detail {

/// Finishes the tasks that `reset` or `dispose` has dropped in many lanes, on the caller's thread.
///
/// Every future becomes ready before any callback runs. If one lane's user code keeps the caller, a
/// watchdog gives the other lanes' tasks to the callback threads.
class BulkDrop {
 public:
  BulkDrop(Lanes lanes, TimerThread& timers) noexcept;

  /// `ended` has a list for each lane.
  void finish(std::vector<TaskList>& ended) noexcept;

 private:
  struct Batch {
    std::vector<TaskList>& ended;
    Atomic<std::uint64_t> steps{};  // Written by its caller.
    std::uint64_t seen_steps = 0;
    bool was_seen = false;
    Batch* next = nullptr;
  };

  void take_steps(Batch& batch, LaneState& lane, bool with_callbacks) noexcept;
  Nanos watch(Nanos time) noexcept;

  Lanes lanes_;
  Alarm watchdog_;
  Mutex mutex_;  // Guards the batches and their lists.
  Batch* batches_ = nullptr;
};

}  // namespace bulkhead::detail
