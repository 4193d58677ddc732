#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"

namespace bulkhead::detail {

/// Records, for a scope, that one of a lane's workers waits on that same lane.
struct Stall {
  /// It waits for `awaited` to run or, if that is null, for room for a task of `weight`.
  Stall(LaneCore& own_lane, const Worker& waiter, const Task* awaited, int weight) noexcept;
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall();

  LaneCore& lane;
  const Worker& worker;
  const Task* target;
  Stall* next = nullptr;
  bool blocked = false;   ///< Scratch, under the lane's lock.
  bool hopeless = false;  ///< The wait could never end, and so was not recorded.
};

}  // namespace bulkhead::detail
