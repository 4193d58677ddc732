#pragma once

#include "lane/lane_state.hpp"

namespace bulkhead::detail {

/// For the timer thread: cancels the tasks whose tokens are stopped, ahead of their stop callbacks.
/// False if a lane's lock was busy.
bool cancel_stopped_tasks(Lanes lanes) noexcept;

}  // namespace bulkhead::detail
