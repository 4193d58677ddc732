#pragma once

#include "platform/index_set.hpp"
#include "platform/sync.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace bulkhead::detail {

/// Chooses the lane that a shared worker serves next, with no lock.
///
/// Each lane has a meter: the time that it has borrowed, divided by its share. Backlogged lanes
/// take turns while their meters are under a common horizon, which moves up when none is. So a lane
/// with long tasks sits out rounds, and time is divided by share whatever the tasks' lengths.
///
/// A lane that had nothing to run goes first, as long as it has used no more than the backlogged
/// lane that ran last. Its meter is first raised to the horizon, so idleness earns nothing.
class FairShare {
 public:
  enum class Line : std::uint8_t { quiet, backlog };

  struct Turn {
    std::size_t lane;
    Line line;
    Nanos prepaid;
  };

  /// Long enough that choosing costs little, and short beside a wake-up.
  static constexpr Nanos turn_length = 20 * microsecond;

  explicit FairShare(std::span<const int> shares);

  [[nodiscard]] bool is_listed(std::size_t lane) const noexcept {
    return quiet_.contains(lane) || backlog_.contains(lane);
  }

  /// Says that a lane may have a task to run. Some later turn will be that lane's.
  void list(std::size_t lane, Line line) noexcept {
    if (line == Line::backlog) {
      backlog_.add(lane);
      return;
    }
    quiet_.add(lane);
    if (!quiet_lane_waits()) {
      quiet_hint_.store(true);
    }
  }

  /// A hint, cheap enough to ask after every task.
  [[nodiscard]] bool quiet_lane_waits() const noexcept { return quiet_hint_.load(); }
  /// The quiet lanes come first, because a lane may be on its way from there to the backlog.
  [[nodiscard]] bool empty() const noexcept { return quiet_.empty() && backlog_.empty(); }

  /// Takes a lane off the list. The caller must list it again if it leaves work behind.
  std::optional<Turn> begin_turn() noexcept;
  void end_turn(const Turn& turn, Nanos used) noexcept;

 private:
  struct Account {
    Atomic<double> meter;
    Atomic<float> last_turn;  // Nanoseconds.
    float rate = 1;           // The inverse of its share.
  };

  std::optional<Turn> next_quiet() noexcept;
  std::optional<Turn> next_in_backlog() noexcept;
  Turn charge_ahead(std::size_t lane, Line line) noexcept;

  IndexSet quiet_;
  IndexSet backlog_;
  std::vector<Account> accounts_;
  alignas(cache_line) Atomic<bool> quiet_hint_;
  alignas(cache_line) Atomic<double> horizon_;
  Atomic<double> latest_meter_;  // Of the backlogged lane that ran last.
  Atomic<double> highest_meter_;
  Atomic<std::size_t> quiet_cursor_;
  Atomic<std::size_t> backlog_cursor_;
};

}  // namespace bulkhead::detail
