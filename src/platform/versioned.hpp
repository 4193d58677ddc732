#pragma once

#include "platform/sync.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// Reads a value and its version, for a compare-and-swap. The version comes first, so that an old
/// value is never paired with a newer one.
inline Pair read_versioned(const AtomicPair& pair) noexcept {
  const std::uint64_t version = pair.second();
  return {pair.first(), version};
}

}  // namespace bulkhead::detail
