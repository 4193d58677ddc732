#pragma once

#include "contenders/contender.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

// What a peer's user keeps beside each pool, for bounds, weights and permits.
namespace perf {

/// A count that nobody waits for.
class alignas(64) Allowance {
 public:
  explicit Allowance(int count) : free_(count) {}

  bool try_take() {
    int seen = free_.load(std::memory_order_relaxed);
    while (seen > 0 && !free_.compare_exchange_weak(seen, seen - 1)) {
    }
    return seen > 0;
  }
  void give_back() { ++free_; }

 private:
  std::atomic<int> free_;
};

/// Slots that a worker blocks for.
class alignas(64) Slots {
 public:
  explicit Slots(int count) : free_(count) {}

  void run_heavy(Tick tick) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_ >= heavy_weight; });
    free_ -= heavy_weight;
    lock.unlock();
    tick();
    lock.lock();
    free_ += heavy_weight;
    lock.unlock();
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int free_;
};

/// Permits that tasks queue for, in order.
class alignas(64) PermitQueue {
 public:
  /// False if `tick` must wait, until a `release` gives it out.
  bool acquire(Tick tick) {
    const std::lock_guard lock(mutex_);
    if (--free_ < 0) {
      waiting_.push_back(tick);
    }
    return free_ >= 0;
  }

  /// Gives the task that the permit passes to, if one waits.
  std::optional<Tick> release() {
    const std::lock_guard lock(mutex_);
    if (++free_ > 0) {
      return std::nullopt;
    }
    const Tick next = waiting_.front();
    waiting_.pop_front();
    return next;
  }

 private:
  std::mutex mutex_;
  int free_ = permit_count;  // Below zero, it counts those that wait.
  std::deque<Tick> waiting_;
};

struct Limiter {
  Limiter(int workers, int capacity)
      : slots(workers), free_slots(workers), places(workers + capacity) {}

  Slots slots;
  Allowance free_slots;
  Allowance places;
  Allowance permits{permit_count};
  PermitQueue queued_permits;
};

}  // namespace perf
