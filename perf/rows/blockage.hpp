#pragma once

#include "contenders/contender.hpp"

#include <bulkhead/bulkhead.hpp>

#include <functional>
#include <latch>
#include <utility>

namespace perf {

/// One lane of one slot, whose worker is stuck for as long as this lives.
class Blockage {
 public:
  explicit Blockage(const bulkhead::LaneOptions& options,
                    std::function<void(const bulkhead::Failure&)> on_error = {})
      : executor_({.partitions = 1, .each = options, .on_error = std::move(on_error)}) {
    require(static_cast<bool>(lane().post([this] { released_.wait(); })), "the lane refused");
  }
  ~Blockage() { released_.count_down(); }

  [[nodiscard]] bulkhead::Lane lane() const { return executor_.lane(0); }

  void fill() const {
    const bulkhead::Lane blocked = lane();
    while (blocked.post(Job([] {}))) {
    }
    require(blocked.is_full(), "the lane refused before it was full");
  }

 private:
  std::latch released_{1};
  bulkhead::Executor executor_;
};

}  // namespace perf
