#pragma once

#include "lane/lane_core.hpp"
#include "lane/section.hpp"
#include "lane/worker.hpp"

#include <mutex>

namespace bulkhead::detail {

/// Records, for a scope, that a worker waits on its own executor. If it waits on its own lane, this
/// also tells a wait that could never end from one that can.
class Stall {
 public:
  struct Room {
    WaitingRoom::Turn* turn;
    bool is_timed;
  };

  /// `lane` is where it waits for a future, or for room. It may dangle unless it is the worker's.
  Stall(Worker& worker, const LaneCore* lane, FutureState& awaited) noexcept;
  Stall(Worker& worker, const LaneCore* lane, Room room) noexcept;
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall();

  [[nodiscard]] bool hopeless() const noexcept { return hopeless_; }
  /// When a wait for room must be judged again: in its own lane, a task that needs the waiter's
  /// slots may take the place that it was counting on.
  [[nodiscard]] Nanos next_forecast() const noexcept {
    constexpr Nanos interval = 50 * millisecond;
    return listed_ ? now() + interval : never;
  }

  /// After a lane has lost slots: drops the tasks that can no longer run beside their waiters.
  static void end_hopeless_waits(LaneCore& lane) noexcept;

 private:
  class Forecast;

  void enter(const LaneCore* lane) noexcept;
  void unlist() noexcept;
  static std::unique_lock<Mutex> lock_room_too(LaneCore& lane) noexcept;
  [[nodiscard]] int weight() const noexcept {
    return room_.turn != nullptr ? room_.turn->weight() : 1;
  }

  LaneCore& lane_;
  Worker& worker_;
  FutureState* target_ = nullptr;  // Null if it waits for room.
  Room room_{nullptr, false};
  Stall* next_ = nullptr;
  bool listed_ = false;
  bool blocked_ = false;  // Scratch for a forecast.
  bool hopeless_ = false;
};

}  // namespace bulkhead::detail
