#pragma once

#include "lane/lane_state.hpp"
#include "routing/hash.hpp"

#include <bulkhead/options.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace bulkhead::detail {

/// Chooses a task's lane. Each call gives null if no lane takes the task.
class Router {
 public:
  static constexpr int largest_hand = 16;

  /// The first `partitions` of `lanes` are the partitions.
  Router(const Options& options, Lanes lanes, std::size_t partitions);

  [[nodiscard]] std::size_t partitions() const noexcept { return partitions_.size(); }

  /// A pinned key comes first, and then the partitioner.
  [[nodiscard, gnu::always_inline]] LaneState* route(const Key& key) const noexcept {
    return only_hashes_ ? partitions_[scale(hash_of(key.text()), partitions())].get()
                        : route_by_rules(key);
  }

  /// A partition with free slots, or else the one with room that should start the task soonest.
  [[nodiscard]] LaneState* route_without_key(int weight) const noexcept;

  void count_bad_route() noexcept { bad_routes_.fetch_add(1, relaxed); }
  [[nodiscard]] std::uint64_t bad_routes() const noexcept { return bad_routes_.load(relaxed); }

 private:
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    std::size_t operator()(std::string_view text) const noexcept { return hash_of(text); }
  };

  [[nodiscard]] LaneState* route_by_rules(const Key& key) const noexcept;
  [[nodiscard]] LaneState* least_loaded_in_hand(std::uint64_t hash) const noexcept;

  Lanes partitions_;
  std::size_t hand_size_;
  bool only_hashes_ = false;
  std::function<std::size_t(Key, std::size_t)> partitioner_;
  std::unordered_map<std::string, LaneState*, Hash, std::equal_to<>> pinned_;
  alignas(cache_line) Atomic<std::uint64_t> bad_routes_;
};

}  // namespace bulkhead::detail
