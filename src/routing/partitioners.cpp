#include "routing/hash.hpp"

#include <bulkhead/key.hpp>

namespace bulkhead {

std::size_t hash_partitioner(Key key, std::size_t partitions) noexcept {
  return detail::scale(detail::hash_of(key.text()), partitions);
}

// After Lamping and Veach. As partitions are added, a key in partition p stays there until the
// count passes (p + 1) / u, for a uniform u in (0, 1], and then moves to the newest.
std::size_t jump_partitioner(Key key, std::size_t partitions) noexcept {
  const std::uint64_t hash = detail::hash_of(key.text());
  std::size_t partition = 0;
  for (std::uint64_t draw = 0;; ++draw) {
    const std::uint64_t random = XXH3_64bits_withSeed(&hash, sizeof(hash), draw);
    const double uniform = static_cast<double>((random >> 11) + 1) * 0x1p-53;
    const double next = static_cast<double>(partition + 1) / uniform;
    if (next >= static_cast<double>(partitions)) {
      return partition;
    }
    partition = static_cast<std::size_t>(next);
  }
}

}  // namespace bulkhead
