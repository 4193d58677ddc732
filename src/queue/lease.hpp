#pragma once

#include "queue/lane_queue.hpp"

#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// A taker's way through a run of entries of weight 1, with no atomic read-modify-write. The
/// protocol is in `ProgressCounter`.
///
/// `begin` and `next` each free a weight of 1 and give the next task, or do neither and give null.
/// That leaves as many slots free as before, so they make no other task runnable.
class Lease {
 public:
  explicit Lease(LaneQueue& queue) noexcept : queue_(queue) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { end(); }

  [[gnu::always_inline]] Task* begin() noexcept {
    const Progress old = queue_.progress();
    const LaneQueue::Front front = queue_.look({old.head, old.released + 1});
    base_ = old.after(1, true);
    sum_before_ = front.sum_before + 1;
    held_ = !old.gated && front.position == old.head && front.entry.weight == 1 &&
            queue_.ring_.sum_at(old.head + shortest_run - 1) == front.sum_before + shortest_run &&
            queue_.progress_.begin_lease(old, base_);
    return held_ ? front.entry.task : nullptr;
  }

  /// New terms would have recalled the lease, so the next entry holds its slots as the last did.
  [[gnu::always_inline]] Task* next() noexcept {
    const Ring& ring = queue_.ring_;
    const std::uint64_t position = base_.head + steps_;
    const std::uint64_t sum = sum_before_ + steps_ + 1;
    if (!held_ || ring.sum_at(position) != sum) [[unlikely]] {
      return nullptr;
    }
    Task* task = ring.task_at(position);
    if (task == nullptr) [[unlikely]] {
      return nullptr;
    }
    ring.prefetch(position, sum);
    return queue_.progress_.step(base_, ++steps_) || end() ? task : nullptr;
  }

  /// Says whether the last step counted.
  [[gnu::always_inline]] bool end() noexcept {
    return std::exchange(held_, false) && queue_.progress_.end_lease(base_, steps_) == steps_;
  }

 private:
  // A lease costs two more atomic writes and some calls, which fewer tasks would not pay back.
  static constexpr std::uint64_t shortest_run = 8;

  LaneQueue& queue_;
  Progress base_{};
  std::uint64_t sum_before_ = 0;  // Of the entry at the base's head.
  std::uint64_t steps_ = 0;
  bool held_ = false;
};

}  // namespace bulkhead::detail
