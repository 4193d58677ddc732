#pragma once

#include "lane/lane_state.hpp"

namespace bulkhead::detail {

/// The handler of a lane's alarm: drops the tasks that have expired and fails those that have timed
/// out. It runs no user code, and says when to fire next.
Nanos expire_tasks(LaneState& lane, Nanos time) noexcept;

}  // namespace bulkhead::detail
