#include "routing/router.hpp"

#include "lane/find_place.hpp"
#include "memory/thread_context.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace bulkhead::detail {
namespace {

// A lane that would refuse the task sorts last, however short its queue.
std::pair<bool, std::int64_t> load_of(LaneState& lane) noexcept {
  const LaneLimits limits = lane.queue().limits();
  const std::int64_t load = lane.queue().load();
  return {limits.closed != 0 || load >= limits.open_slots() + static_cast<int>(limits.places),
          load};
}

bool has_room(LaneState& lane, int weight, bool may_queue) noexcept {
  Place place{};
  return find_place(lane, {.weight = weight, .may_queue = may_queue}, place).reason == Reason::none;
}

}  // namespace

Router::Router(const Options& options, Lanes lanes, std::size_t partitions)
    : partitions_(lanes.first(partitions)),
      hand_size_(static_cast<std::size_t>(options.hand_size)),
      partitioner_(options.partitioner) {
  for (std::size_t named = 0; named < options.lanes.size(); ++named) {
    for (const std::string& key : options.lanes[named].keys) {
      pinned_.emplace(key, lanes[partitions + named].get());
    }
  }
  only_hashes_ = pinned_.empty() && !partitioner_ && hand_size_ == 1 && partitions > 0;
}

LaneState* Router::route_without_key(int weight) const noexcept {
  // Among thousands of busy partitions, the best of so many is good enough.
  constexpr int most_candidates = 16;
  if (partitions() <= 1) {
    return partitions_.empty() ? nullptr : partitions_.front().get();
  }
  ThreadContext* context = ThreadContext::find();
  const std::size_t first = context != nullptr ? context->next_partition()++ % partitions() : 0;
  const auto partition_at = [&](std::size_t step) -> LaneState& {
    return *partitions_[first + step - (first + step < partitions() ? 0 : partitions())];
  };
  // The watchdog of a burst has just seen its lane get through tasks as fast as they can come.
  if (LaneState& lane = partition_at(0);
      lane.workers().is_flat_out() && has_room(lane, weight, true)) {
    return &lane;
  }
  for (std::size_t step = 0; step < partitions(); ++step) {
    if (has_room(partition_at(step), weight, false)) {
      return &partition_at(step);
    }
  }
  LaneState* best = &partition_at(0);
  const Nanos time = best->clock().now();
  Nanos shortest_wait = never;
  int candidates = 0;
  for (std::size_t step = 0; step < partitions() && candidates < most_candidates; ++step) {
    if (LaneState& lane = partition_at(step); has_room(lane, weight, true)) {
      ++candidates;
      const Nanos wait = lane.metrics().expected_wait(time);
      best = wait < shortest_wait ? &lane : best;
      shortest_wait = std::min(wait, shortest_wait);
    }
  }
  return best;
}

LaneState* Router::route_by_rules(const Key& key) const noexcept {
  if (!pinned_.empty()) {
    if (const auto pin = pinned_.find(key.text()); pin != pinned_.end()) {
      return pin->second;
    }
  }
  if (partitions_.empty()) {
    return nullptr;
  }
  if (!partitioner_) {
    return least_loaded_in_hand(hash_of(key.text()));
  }
  try {
    const std::size_t partition = partitioner_(key, partitions());
    return partition < partitions() ? partitions_[partition].get() : nullptr;
  } catch (...) {
    return nullptr;
  }
}

// Deals the key's hand, which starts with its plain partition and has no partition twice.
LaneState* Router::least_loaded_in_hand(std::uint64_t hash) const noexcept {
  std::size_t best = scale(hash, partitions());
  if (hand_size_ == 1) {
    return partitions_[best].get();
  }
  std::array<std::size_t, largest_hand> sorted{best};
  auto best_load = load_of(*partitions_[best]);
  for (std::size_t dealt = 1; dealt < hand_size_; ++dealt) {
    std::size_t card =
        scale(XXH3_64bits_withSeed(&hash, sizeof(hash), dealt), partitions() - dealt);
    std::size_t at = 0;
    for (; at < dealt && sorted[at] <= card; ++at) {
      ++card;
    }
    std::copy_backward(&sorted[at], &sorted[dealt], &sorted[dealt] + 1);
    sorted[at] = card;
    if (const auto load = load_of(*partitions_[card]); load < best_load) {
      best = card;
      best_load = load;
    }
  }
  return partitions_[best].get();
}

}  // namespace bulkhead::detail
