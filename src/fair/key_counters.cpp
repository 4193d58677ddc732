#include "fair/key_counters.hpp"

#include "routing/hash.hpp"

#include <algorithm>
#include <bit>
#include <random>

namespace bulkhead::detail {

KeyCounters::KeyCounters(std::size_t most_tasks)
    : sets_(std::bit_ceil(std::max<std::size_t>(4 * most_tasks / ways, 16))),
      extras_(sets_.size() * ways) {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  seed.generate(secret_.begin(), secret_.end());
}

std::uint64_t KeyCounters::hash(std::string_view key) const noexcept {
  return XXH3_64bits_withSecret(key.data(), key.size(), secret_.data(), sizeof(secret_));
}

std::uint64_t KeyCounters::hash(std::uint64_t key_hash, std::uint64_t strand) const noexcept {
  const std::array name{key_hash, strand};
  return hash({reinterpret_cast<const char*>(name.data()), sizeof(name)});
}

}  // namespace bulkhead::detail
