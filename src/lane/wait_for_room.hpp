#pragma once

#include "lane/find_place.hpp"
#include "lane/lane_state.hpp"

#include <bulkhead/task_options.hpp>

#include <functional>

namespace bulkhead::detail {

/// Whether waiting could get a task past that refusal.
inline bool is_lack_of_room(LaneState& lane, const Request& request, Reason reason) noexcept {
  if (request.is_delayed && lane.settings().queue_capacity() == 0) {
    return false;  // It needs a place, however many slots come free.
  }
  return reason == Reason::queue_full || reason == Reason::key_full ||
         (reason == Reason::over_budget && request.bytes <= lane.bytes().limit());
}

/// Blocks until `attempt()` says something other than a lack of room, or until `until` on the
/// lane's clock, and gives its last answer. Another thread may call `attempt`, so it must take no
/// lock.
Reason wait_for_room(LaneState& lane, const Request& request, Task& entry,
                     const std::stop_token& stop, Nanos until,
                     const std::function<Reason()>& attempt) noexcept;

}  // namespace bulkhead::detail
