#pragma once

#include "advise/advice.hpp"

#include <string>
#include <vector>

// The rules for the overload options of one lane.
namespace bulkhead::cli {

/// Whether the lane is overloaded and its tasks have slowed down, so that more slots could make
/// matters worse.
bool is_congested(const LaneLoad& lane, const Observation& observation);

/// Suggests `min_concurrency`, `target_wait` and `max_bytes`, with a finding about `subject` for
/// each. `size` is the one that the lane is to have.
Safeguards safeguards_for(const LaneLoad& lane, const Size& size, const std::string& subject,
                          const Observation& observation, std::vector<Finding>& findings);

}  // namespace bulkhead::cli
