#pragma once

#include "lane/lane_state.hpp"

// Changes to a running lane. Each needs the lane's lock.
namespace bulkhead::detail {

/// Applies all of the options, and drops the tasks that are now too heavy ever to run. If they make
/// the lane fair, `LockedQueue::prepare_fair` must have come first.
void apply_options(LaneState& lane, const LaneLock& lock, const LiveOptions& options) noexcept;

/// Sets the slots of a lane that finds its own limit. It keeps within the lane's options, and
/// leaves enough for the heaviest task that waits.
void set_concurrency_limit(LaneState& lane, const LaneLock& lock, int slots) noexcept;

}  // namespace bulkhead::detail
