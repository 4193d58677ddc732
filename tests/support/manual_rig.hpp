#pragma once

#include <bulkhead/testing.hpp>

#include <utility>
#include <vector>

#include "rig.hpp"

namespace bulkhead::test {

/// A manual executor with one lane, and the reasons that its `on_error` was given.
struct ManualRig {
  explicit ManualRig(LaneOptions options)
      : executor({.lanes = {std::move(options)}, .on_error = [this](const Failure& failure) {
                    reported.push_back(failure.reason);
                  }}) {}
  ManualRig(int slots, int queue_capacity)
      : ManualRig({.name = "db", .max_concurrency = slots, .queue_capacity = queue_capacity}) {}

  [[nodiscard]] Clock::duration elapsed() const { return executor.now() - start; }
  [[nodiscard]] Counts counts() const { return counts_of(executor.stats().lanes.front()); }

  std::vector<Reason> reported;
  ManualExecutor executor;
  Lane lane = executor.lane(0);
  Clock::time_point start = executor.now();
};

}  // namespace bulkhead::test
