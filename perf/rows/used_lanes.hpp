#pragma once

#include <bulkhead/bulkhead.hpp>

#include <memory>

namespace perf {

/// Idle lanes of the default capacity on 8 shared workers. Each has run one task.
inline std::unique_ptr<bulkhead::Executor> used_lanes(int lanes) {
  auto executor = std::make_unique<bulkhead::Executor>(
      bulkhead::Options{.partitions = lanes, .each = {.workers = 0}, .shared_workers = 8});
  for (int lane = 0; lane < lanes; ++lane) {
    executor->lane(lane).run([] {}).get();
  }
  return executor;
}

}  // namespace perf
