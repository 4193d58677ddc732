#pragma once

#include "platform/sync.hpp"

#include <array>
#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// The weight of a lane's entries that need nothing more from any thread: not their body, not
/// their captures' destructors, not their callbacks. `drain` and `shutdown` compare it with the
/// weight that the queue has accepted. Every total only grows.
class Ledger {
 public:
  void settle_tasks(std::uint64_t weight) noexcept { tasks_.fetch_add(weight); }
  void settle_grant(int weight) noexcept { granted_.fetch_add(weight); }

  /// True if the ledger was closed, so that the permit's weight is counted by the host.
  bool return_permit(int weight) noexcept {
    return (returned_.fetch_add(std::uint64_t{2} * weight) & closed) != 0;
  }
  /// When nothing refers to the executor. Gives the weight that permits still hold.
  std::int64_t close() noexcept { return outstanding(returned_.fetch_or(closed)); }

  [[nodiscard]] std::uint64_t settled() const noexcept { return tasks_.load() + granted_.load(); }
  /// Negative while a permit is back before its grant has been settled.
  [[nodiscard]] std::int64_t held_by_permits() const noexcept {
    return outstanding(returned_.load());
  }

 private:
  static constexpr std::uint64_t closed = 1;

  [[nodiscard]] std::int64_t outstanding(std::uint64_t returned) const noexcept {
    return static_cast<std::int64_t>(2 * granted_.load() - (returned & ~closed)) / 2;
  }

  Atomic<std::uint64_t> granted_;
  // Permits are mostly taken on one thread and returned on another.
  [[maybe_unused]] std::array<std::byte, cache_line - sizeof(std::uint64_t)> gap_{};
  Atomic<std::uint64_t> returned_;  // | weight: 63 bits | closed: 1 bit |
  Atomic<std::uint64_t> tasks_;
};

}  // namespace bulkhead::detail
