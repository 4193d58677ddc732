#pragma once

#include "platform/clock.hpp"
#include "queue/lane_queue.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// How fast a lane's head has been moving, as one worker has seen it.
class Pace {
 public:
  enum class Speed : std::uint8_t {
    slow,
    brisk,     // A wake-up would cost more than the many tasks that come during it.
    flat_out,  // Two workers would spend longer fighting over the head than one spends in all.
  };

  Speed update(std::uint64_t head, Nanos time) noexcept {
    const Nanos tasks = positions_ahead(head, head_);
    const Nanos elapsed = time - time_;
    if (tasks >= enough_tasks || elapsed >= enough_tasks * brisk_gap) {
      speed_ = elapsed <= tasks * flat_out_gap ? Speed::flat_out
               : elapsed <= tasks * brisk_gap  ? Speed::brisk
                                               : Speed::slow;
      restart(head, time);
    }
    return speed_;
  }

  void restart(std::uint64_t head, Nanos time) noexcept {
    head_ = head;
    time_ = time;
  }

  // About a cache line's round trip, which is what each task costs contending workers.
  static constexpr Nanos flat_out_gap = 200;

 private:
  static constexpr Nanos brisk_gap = 2 * microsecond;
  static constexpr Nanos enough_tasks = 32;

  std::uint64_t head_ = 0;
  Nanos time_ = 0;
  Speed speed_ = Speed::slow;
};

}  // namespace bulkhead::detail
