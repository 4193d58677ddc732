#include "dispatch/fair_share.hpp"

#include "platform/extremes.hpp"

#include <algorithm>
#include <limits>

namespace bulkhead::detail {
namespace {

// How far the horizon moves past the lowest virtual time: one turn of a lane with the smallest
// share.
constexpr auto round_length = static_cast<double>(FairShare::turn_length);

}  // namespace

FairShare::FairShare(std::span<const int> shares)
    : fresh_(shares.size()), backlog_(shares.size()), accounts_(shares.size()) {
  set_shares(shares);
}

void FairShare::set_shares(std::span<const int> shares) noexcept {
  const int smallest = shares.empty() ? 1 : std::ranges::min(shares);
  for (std::size_t lane = 0; lane < shares.size(); ++lane) {
    accounts_[lane].rate.store(static_cast<float>(smallest) / static_cast<float>(shares[lane]),
                               relaxed);
  }
}

std::optional<FairShare::Turn> FairShare::begin_turn() noexcept {
  if (has_fresh_lane()) {
    if (const auto turn = next_fresh()) {
      return turn;
    }
    fresh_hint_.store(false);
    if (const auto turn = next_fresh()) {  // Listed by one who still saw the hint set.
      fresh_hint_.store(true);
      return turn;
    }
  }
  for (;;) {
    if (const auto turn = next_in_backlog()) {
      return turn;
    }
    // The hint may be with a frozen thread, so each round also looks without it.
    if (const auto turn = next_fresh()) {
      return turn;
    }
    if (backlog_.empty()) {
      raise_to(horizon_, highest_virtual_time_.load(relaxed));  // Nobody waits, so nobody is owed.
      return std::nullopt;
    }
  }
}

std::optional<FairShare::Turn> FairShare::next_fresh() noexcept {
  const double allowance =
      std::max(horizon_.load(relaxed) + round_length, latest_virtual_time_.load(relaxed));
  const auto lane = fresh_.find(fresh_cursor_.load(relaxed), [&](std::size_t candidate) {
    if (!fresh_.claim(candidate)) {
      return false;
    }
    if (accounts_[candidate].virtual_time.load(relaxed) <= allowance) {
      return true;
    }
    backlog_.add(candidate);
    return false;
  });
  if (!lane) {
    return std::nullopt;
  }
  fresh_cursor_.store(*lane + 1, relaxed);
  return charge_ahead(*lane, Demand::fresh);
}

// Gives nothing at the end of a round, having moved the horizon up for the next.
std::optional<FairShare::Turn> FairShare::next_in_backlog() noexcept {
  const double horizon = horizon_.load(relaxed);
  constexpr double nobody = std::numeric_limits<double>::infinity();
  double lowest = nobody;
  const auto lane = backlog_.find(backlog_cursor_.load(relaxed), [&](std::size_t candidate) {
    const double virtual_time = accounts_[candidate].virtual_time.load(relaxed);
    lowest = std::min(lowest, virtual_time);
    return virtual_time <= horizon && backlog_.claim(candidate);
  });
  if (!lane) {
    if (lowest != nobody) {
      raise_to(horizon_, lowest + round_length);
    }
    return std::nullopt;
  }
  backlog_cursor_.store(*lane + 1, relaxed);
  return charge_ahead(*lane, Demand::backlog);
}

// Paying for a turn like the last one now keeps a lane with long tasks from taking every worker
// before the first of them has reported.
FairShare::Turn FairShare::charge_ahead(std::size_t lane, Demand demand) noexcept {
  Account& account = accounts_[lane];
  const auto expected = static_cast<Nanos>(account.last_turn.load(relaxed));
  const double floor = horizon_.load(relaxed) - round_length;
  double virtual_time = account.virtual_time.load(relaxed);
  while (!account.virtual_time.compare_exchange(
      virtual_time,
      std::max(virtual_time, floor) + static_cast<double>(expected) * account.rate.load(relaxed),
      relaxed)) {
  }
  return {lane, demand, expected};
}

void FairShare::end_turn(const Turn& turn, Nanos used) noexcept {
  Account& account = accounts_[turn.lane];
  const double balance = static_cast<double>(used - turn.prepaid) * account.rate.load(relaxed);
  const double virtual_time = account.virtual_time.fetch_add(balance, relaxed) + balance;
  account.last_turn.store(static_cast<float>(used), relaxed);
  raise_to(highest_virtual_time_, virtual_time);
  if (turn.demand == Demand::backlog) {
    latest_virtual_time_.store(virtual_time, relaxed);
  }
}

}  // namespace bulkhead::detail
