#pragma once

#include "platform/index_set.hpp"
#include "platform/sync.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace bulkhead::detail {

/// Why a lane wants a worker: for a task that has just arrived, or for tasks that a worker left.
enum class Demand : std::uint8_t { fresh, backlog };

/// Chooses the lane that a shared worker serves next, with no lock.
///
/// Each lane has a virtual time: the time that it has borrowed, divided by its share. Backlogged
/// lanes take turns while their virtual times are under a common horizon, which moves up when none
/// is. So a lane with long tasks sits out rounds, and time is divided by share whatever the tasks'
/// lengths.
///
/// A lane that had nothing to run goes first, as long as it has used no more than the backlogged
/// lane that ran last. Its virtual time is first raised to the horizon, so idleness earns nothing.
class FairShare {
 public:
  struct Turn {
    std::size_t lane;
    Demand demand;
    Nanos prepaid;
  };

  /// Long enough that choosing costs little, and short beside a wake-up.
  static constexpr Nanos turn_length = 20 * microsecond;

  explicit FairShare(std::span<const int> shares);
  /// There are as many as before.
  void set_shares(std::span<const int> shares) noexcept;

  [[nodiscard]] bool is_listed(std::size_t lane) const noexcept {
    return fresh_.contains(lane) || backlog_.contains(lane);
  }

  /// Says that a lane may have a task to run. Some later turn will be that lane's.
  void list(std::size_t lane, Demand demand) noexcept {
    if (demand == Demand::backlog) {
      backlog_.add(lane);
      return;
    }
    fresh_.add(lane);
    if (!has_fresh_lane()) {
      fresh_hint_.store(true);
    }
  }

  /// A hint, cheap enough to ask after every task.
  [[nodiscard]] bool has_fresh_lane() const noexcept { return fresh_hint_.load(); }
  /// The fresh lanes come first, because a lane may be on its way from there to the backlog.
  [[nodiscard]] bool empty() const noexcept { return fresh_.empty() && backlog_.empty(); }

  /// Takes a lane off the list. The caller must list it again if it leaves work behind.
  std::optional<Turn> begin_turn() noexcept;
  void end_turn(const Turn& turn, Nanos used) noexcept;

 private:
  struct Account {
    Atomic<double> virtual_time;
    Atomic<float> last_turn;  // Nanoseconds.
    Atomic<float> rate;       // The inverse of its share.
  };

  std::optional<Turn> next_fresh() noexcept;
  std::optional<Turn> next_in_backlog() noexcept;
  Turn charge_ahead(std::size_t lane, Demand demand) noexcept;

  IndexSet fresh_;
  IndexSet backlog_;
  std::vector<Account> accounts_;
  alignas(cache_line) Atomic<bool> fresh_hint_;
  alignas(cache_line) Atomic<double> horizon_;
  Atomic<double> latest_virtual_time_;  // Of the backlogged lane that ran last.
  Atomic<double> highest_virtual_time_;
  Atomic<std::size_t> fresh_cursor_;
  Atomic<std::size_t> backlog_cursor_;
};

}  // namespace bulkhead::detail
