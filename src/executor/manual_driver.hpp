#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"

#include <cstddef>
#include <deque>
#include <functional>
#include <utility>

namespace bulkhead::detail {

/// Does the work of a manual executor's threads, on its caller's: that of the workers, the timer
/// thread and the callback threads. The same calls always take the same steps.
class ManualDriver {
 public:
  ManualDriver(Runtime& runtime, Lanes lanes, std::deque<Worker>& workers) noexcept
      : runtime_(runtime), lanes_(lanes), workers_(workers) {}

  /// Runs one task that holds its slots, taking the lanes in turn. False if there is none.
  bool run_one() noexcept;
  /// Moves the clock to `time`, stopping at each alarm on the way. It runs no task.
  void advance_to(Nanos time) noexcept;
  /// As `Runtime::step`.
  bool step(Nanos until) noexcept;

  /// Has `finish` called once the task or callback that is running has returned.
  void finish_when_idle(std::function<void()> finish) noexcept { finish_ = std::move(finish); }

 private:
  /// Fires the alarms that are due and runs the callbacks that wait. False if there were none.
  bool catch_up() noexcept;
  Worker* free_worker(LaneState& lane) noexcept;

  Runtime& runtime_;
  Lanes lanes_;
  std::deque<Worker>& workers_;
  std::size_t next_lane_ = 0;
  std::function<void()> finish_;
};

}  // namespace bulkhead::detail
