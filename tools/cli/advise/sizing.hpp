#pragma once

#include "advise/advice.hpp"

#include <string>
#include <vector>

// The rules for one lane.
namespace bulkhead::cli {

/// Fewer tasks than this say little about a lane.
inline constexpr double min_tasks = 30;
/// Above this part of its capacity, a lane's queue no longer drains.
inline constexpr double saturation = 0.95;

/// The slots or threads for a mean demand of that many, with headroom for random peaks.
int capacity_for(double demand);

/// Whether the lane lost over 1% of its tasks to a full queue or a wait limit.
bool loses_tasks(const LaneLoad& lane);

/// Whether the lane has fewer workers than slots, in an executor with shared workers.
bool borrows(const LaneLoad& lane, const Observation& observation);

/// Whether the lane's mean demand leaves too little headroom in its slots or its own threads.
bool is_overloaded(const LaneLoad& lane, const Observation& observation);

/// A sentence: how many tasks the lane lost, and what its demand was.
std::string load_evidence(const LaneLoad& lane, const Observation& observation);

/// The size that the lane should have. Adds a finding about `subject`, such as "Lane db", for
/// each change, and for each fault that no size would cure.
Size size_lane(const LaneLoad& lane, const std::string& subject, const Observation& observation,
               std::vector<Finding>& findings);

}  // namespace bulkhead::cli
