#pragma once

#include "lane/find_place.hpp"
#include "lane/lane_state.hpp"
#include "locked/task_control.hpp"

#include <bulkhead/detail/submission.hpp>

#include <optional>

// How an entry gets into its lane's queue. It may run and be freed at once, so nothing here touches
// it afterwards.
namespace bulkhead::detail {

/// One attempt, at the place that `verdict` is about. Empty if another submitter got in the way.
/// The entry is null for a permit that gets its slots at once, in a lane that is not fair.
std::optional<Reason> try_publish(LaneState& lane, const Request& request, const Verdict& verdict,
                                  const Place& place, Task* entry) noexcept;

/// Tries until the entry is published, at `place`, or is refused.
Reason publish(LaneState& lane, const Request& request, Place& place, Task* entry) noexcept;

/// Gives the task a place, and has it join the queue at `due`. It takes the lane's lock.
Reason publish_delayed(LaneState& lane, const Request& request, TaskControl& control,
                       Nanos due) noexcept;

/// Publishes a continuation past the lane's bounds. It takes the lane's lock, and says `closed`
/// only once the executor has ended.
Reason publish_continuation(LaneState& lane, Task& entry) noexcept;

}  // namespace bulkhead::detail
