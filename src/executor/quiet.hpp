#pragma once

#include "lane/lane_core.hpp"

#include <cstdint>
#include <memory>
#include <span>

namespace bulkhead::detail {

enum class Quiet : std::uint8_t {
  empty,    ///< No task, callback or permit is left.
  settled,  ///< Only held permits are left.
  stalled,  ///< Only held permits are left, and what is pending behind them.
};

/// Waits until all of `lanes` are quiet at one moment. False if `until` came first. The notifier's
/// thread says so, and goes on serving the notifier meanwhile.
bool wait_until_quiet(Lanes lanes, Quiet quiet, Nanos until, bool on_notifier = false) noexcept;

}  // namespace bulkhead::detail
