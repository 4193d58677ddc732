#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"
#include "queue/label.hpp"

// What a worker records of a timed task, and how it sets the share of tasks that are timed.
namespace bulkhead::detail {

/// Gives the time.
Nanos note_start(LaneCore& lane, Worker& worker, Label label) noexcept;
void note_run(LaneCore& lane, Worker& worker, Label label, Nanos start) noexcept;

/// For a timed permit that has got its slots.
void note_grant(LaneCore& lane, Label label, Nanos time) noexcept;

bool sample_release(LaneCore& lane) noexcept;
/// Whether to measure a permit's release. At high rates that is as seldom as a task is timed.
inline bool is_release_sampled(LaneCore& lane) noexcept {
  return lane.sample_shift.load(relaxed) == 0 || sample_release(lane);
}

/// Between batches, so that a lane that has slowed down need not wait for its next timed task.
void review_sampling(LaneCore& lane, const Worker& worker, Nanos time) noexcept;

}  // namespace bulkhead::detail
