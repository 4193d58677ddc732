#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace bulkhead::detail {

[[gnu::always_inline]] inline std::uint64_t hash_of(std::string_view text) noexcept {
  return XXH3_64bits(text.data(), text.size());
}

/// Maps a hash evenly onto [0, count), without a division.
inline std::size_t scale(std::uint64_t hash, std::size_t count) noexcept {
  __extension__ using Wide = unsigned __int128;
  return static_cast<std::size_t>(Wide{hash} * count >> 64);
}

}  // namespace bulkhead::detail
