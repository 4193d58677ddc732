#pragma once

#include "lane/find_place.hpp"
#include "lane/lane_state.hpp"

// Tells a lane's overload controllers what happens in it, and acts on their answers.
namespace bulkhead::detail {

/// Whether `target_wait` refuses a task that `verdict` describes. It takes no lock.
bool would_wait_too_long(LaneState& lane, const Verdict& verdict) noexcept;

/// For a lane with a `min_concurrency`, before the slots of a task or permit that ran are freed.
void adapt_limit(LaneState& lane, int weight, Reason reason) noexcept;
/// The same, for the holder of the lane's lock.
void adapt_limit(LaneState& lane, const LaneLock& lock, int weight, Reason reason) noexcept;

/// After a refusal as `key_full` or `over_budget`, so that `time_until_room` can answer for it.
void note_shortage(LaneState& lane, const Request& request, Reason reason) noexcept;
/// `Lane::retry_after`.
Nanos time_until_room(LaneState& lane) noexcept;

}  // namespace bulkhead::detail
