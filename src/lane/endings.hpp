#pragma once

#include "lane/lane_core.hpp"
#include "lane/watched.hpp"

#include <cstdint>
#include <exception>

// The last steps of a task, once it is counted and its slots are free. Unless one says otherwise
// they run user code, so the lane's lock must not be held.
namespace bulkhead::detail {

/// Tells a task's owner its outcome and gives up its record. Its captures are already destroyed.
void deliver(LaneCore& lane, Task& task, Reason reason, std::exception_ptr thrown) noexcept;

/// Makes a dropped task's future ready ahead of `finish`. It runs no user code.
void announce_drop(Watched& watched) noexcept;

/// Does all that is left for an entry that was dropped, granted as a permit, or timed out.
void finish(Watched& watched) noexcept;
void finish_plain(LaneCore& lane, Task& task, Reason reason) noexcept;

/// For each of the two owners of a task that overran. The second settles it.
void leave_overrun(Watched& watched) noexcept;

/// For a thread that is not one of the lane's workers. The executor may be gone on return.
void settle(LaneCore& lane, int weight, bool is_permit) noexcept;

}  // namespace bulkhead::detail
