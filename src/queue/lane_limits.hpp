#pragma once

#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// A lane's limits and switches in one word, so that a submitter reads a consistent set.
///
///     | switches: 8 bits | places: 32 bits | slots: 24 bits |
struct LaneLimits {
  std::uint64_t slots : 24 = 0;
  std::uint64_t places : 32 = 0;  ///< Without those that delayed tasks hold.
  std::uint64_t paused : 1 = 0;
  std::uint64_t closed : 1 = 0;  ///< By `Lane::close`.
  std::uint64_t ending : 1 = 0;  ///< Only the executor's own tasks and callbacks may submit.
  std::uint64_t sealed : 1 = 0;  ///< Only continuations may be submitted, from now on.
  /// Shutdown has dropped tasks that did not fit beside held permits, and such tasks are refused.
  /// A fair lane then refuses all tasks, because a permit may be in the way of any key.
  std::uint64_t starved : 1 = 0;
  std::uint64_t ended : 1 = 0;  ///< Continuations are refused too.
  std::uint64_t fair : 1 = 0;
  /// It has just become fair, and `fair_load` may count tasks that wait as holding slots.
  std::uint64_t newly_fair : 1 = 0;

  /// How many slots may be given out.
  [[nodiscard]] std::int64_t open_slots() const noexcept { return paused != 0 ? 0 : slots; }
  [[nodiscard]] bool has_switch_set() const noexcept {
    return std::bit_cast<std::uint64_t>(*this) >> 56 != 0;
  }
  [[nodiscard]] bool restricted() const noexcept { return (closed | ending | sealed) != 0; }
};

}  // namespace bulkhead::detail
