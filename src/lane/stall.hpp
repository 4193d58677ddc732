#pragma once

#include "lane/lane_core.hpp"
#include "lane/section.hpp"
#include "lane/worker.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// Records, for a scope, that one of a lane's workers waits on its own executor. That tells a wait
/// that could never end from one that can, and tells shutdown when only permits are left to wait
/// for.
class Stall {
 public:
  struct Room {
    int weight;
    bool is_timed;
  };

  /// For a future of the worker's own lane or, if not `same_lane`, of another.
  Stall(const Worker& worker, FutureState& awaited, bool same_lane) noexcept;
  /// For room in the worker's own lane.
  Stall(const Worker& worker, Room room) noexcept;
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall();

  [[nodiscard]] bool hopeless() const noexcept { return hopeless_; }

  /// The weight that a lane cannot settle before some future is ready. It needs the lane's lock.
  static std::uint64_t weight_held_up(const LaneCore& lane) noexcept;

 private:
  class Forecast;

  void enter(bool same_lane) noexcept;

  LaneCore& lane_;
  const Worker& worker_;
  FutureState* target_ = nullptr;  // Null if it waits for room.
  Room room_{1, false};
  Stall* next_ = nullptr;
  bool blocked_ = false;  // Scratch for a forecast.
  bool hopeless_ = false;
};

}  // namespace bulkhead::detail
