#pragma once

#include "platform/sync.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

namespace bulkhead::detail {

/// Caps how many of an executor's workers spin at once, because more would take CPUs from those who
/// make the work. Each permit serves a few CPUs, so no cache line is written from all of them.
class SpinPermits {
 public:
  explicit SpinPermits(int cpus)
      : permits_(cpus > 1 ? static_cast<std::size_t>(std::max(cpus / cpus_per_permit, 1)) : 0) {}

  bool try_acquire(int cpu) noexcept {
    return !permits_.empty() && !of(cpu).load(relaxed) && !of(cpu).exchange(true, relaxed);
  }
  void release(int cpu) noexcept { of(cpu).store(false, relaxed); }

 private:
  static constexpr int cpus_per_permit = 4;

  struct alignas(cache_line) Permit {
    Atomic<bool> is_taken;
  };

  Atomic<bool>& of(int cpu) noexcept {
    return permits_[static_cast<std::size_t>(cpu / cpus_per_permit) % permits_.size()].is_taken;
  }

  std::vector<Permit> permits_;
};

}  // namespace bulkhead::detail
