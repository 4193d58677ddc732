#pragma once

#include "platform/sync.hpp"
#include "routing/hash.hpp"

#include <bulkhead/options.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>

namespace bulkhead::detail {

/// Maps a key to the index of a lane: a pinned key first, then the partitioner.
class Dispatcher {
 public:
  static constexpr std::size_t no_route = std::numeric_limits<std::size_t>::max();
  static constexpr int largest_hand = 16;

  Dispatcher(const Options& options, std::size_t partitions)
      : partitions_(partitions),
        hand_size_(static_cast<std::size_t>(options.hand_size)),
        partitioner_(options.partitioner) {
    for (std::size_t lane = 0; lane < options.lanes.size(); ++lane) {
      for (const std::string& key : options.lanes[lane].keys) {
        pinned_.emplace(key, partitions + lane);
      }
    }
    only_hashes_ = pinned_.empty() && !partitioner_ && hand_size_ == 1 && partitions > 0;
  }

  [[nodiscard]] std::size_t partitions() const noexcept { return partitions_; }

  /// `load_of(index)` is asked only for shuffle sharding.
  template <class LoadOf>
  [[gnu::always_inline]] std::size_t route(const Key& key, LoadOf load_of) const noexcept {
    return only_hashes_ ? scale(hash_of(key.text()), partitions_) : route_by_rules(key, load_of);
  }

  std::size_t route_without_key() noexcept {
    if (partitions_ <= 1) {
      return partitions_ == 0 ? no_route : 0;
    }
    return turn_.fetch_add(1, relaxed) % partitions_;
  }

 private:
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    std::size_t operator()(std::string_view text) const noexcept { return hash_of(text); }
  };

  template <class LoadOf>
  [[gnu::noinline]] std::size_t route_by_rules(const Key& key, LoadOf load_of) const noexcept {
    if (!pinned_.empty()) {
      if (const auto pin = pinned_.find(key.text()); pin != pinned_.end()) {
        return pin->second;
      }
    }
    if (partitions_ == 0) {
      return no_route;
    }
    if (!partitioner_) {
      return least_loaded(hash_of(key.text()), load_of);
    }
    try {
      const std::size_t partition = partitioner_(key, partitions_);
      return partition < partitions_ ? partition : no_route;
    } catch (...) {
      return no_route;
    }
  }

  // Deals the key's hand, which starts with its plain partition and has no partition twice.
  template <class LoadOf>
  std::size_t least_loaded(std::uint64_t hash, LoadOf load_of) const noexcept {
    std::size_t best = scale(hash, partitions_);
    if (hand_size_ == 1) {
      return best;
    }
    std::array<std::size_t, largest_hand> sorted{best};
    auto best_load = load_of(best);
    for (std::size_t dealt = 1; dealt < hand_size_; ++dealt) {
      std::size_t card =
          scale(XXH3_64bits_withSeed(&hash, sizeof(hash), dealt), partitions_ - dealt);
      std::size_t at = 0;
      for (; at < dealt && sorted[at] <= card; ++at) {
        ++card;
      }
      std::copy_backward(&sorted[at], &sorted[dealt], &sorted[dealt] + 1);
      sorted[at] = card;
      if (const auto load = load_of(card); load < best_load) {
        best = card;
        best_load = load;
      }
    }
    return best;
  }

  std::size_t partitions_;
  std::size_t hand_size_;
  bool only_hashes_ = false;
  std::function<std::size_t(Key, std::size_t)> partitioner_;
  std::unordered_map<std::string, std::size_t, Hash, std::equal_to<>> pinned_;
  alignas(cache_line) Atomic<std::size_t> turn_;
};

}  // namespace bulkhead::detail
