#pragma once

#include "lane/lane_state.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// How much may be left in a lane that counts as drained.
enum class Leftover : std::uint8_t {
  nothing,
  held_permits,
  held_permits_and_pending,  ///< Also the entries that are pending behind those permits.
};

/// Waits until all of `lanes` are drained at one moment. False if `until` came first.
bool wait_until_drained(Lanes lanes, Leftover allowed, Nanos until) noexcept;

}  // namespace bulkhead::detail
