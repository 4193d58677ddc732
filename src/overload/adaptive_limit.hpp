#pragma once

#include "overload/limit_search.hpp"
#include "platform/extremes.hpp"
#include "platform/sync.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// Divides a lane's ended tasks into rounds for a `LimitSearch`. Counting takes no lock.
class AdaptiveLimit {
 public:
  /// What the holder of the lane's lock sees.
  struct Lane {
    int limit;
    LimitSearch::Bounds bounds;
    bool has_waiting;
    std::uint64_t refusals;  ///< For lack of slots or places, ever.
  };

  /// True if it is time for `end_round`.
  bool count(int weight, bool has_succeeded) noexcept {
    raise_to(heaviest_, weight);
    if (!has_succeeded) {
      failed_.fetch_add(weight, relaxed);
    }
    return ended_.fetch_add(weight, relaxed) + weight >= round_size_.load(relaxed);
  }

  /// With the lane's lock. Gives the limit that the lane should have.
  int end_round(Lane lane, Nanos time) noexcept {
    if (lane.limit == search_.limit() &&
        (ended_.load(relaxed) < round_size_.load(relaxed) || time <= start_)) {
      return lane.limit;
    }
    LimitSearch::Round round{.length = time - std::exchange(start_, time),
                             .ended = ended_.exchange(0, relaxed)};
    round.failed = std::min(failed_.exchange(0, relaxed), round.ended);
    round.is_saturated =
        std::exchange(refusals_, lane.refusals) != lane.refusals || lane.has_waiting;
    lane.bounds.least_step *= std::max(heaviest_.exchange(0, relaxed), 1);
    if (lane.limit == search_.limit()) {
      search_.add(round, lane.bounds);
    } else {  // New options or a heavy task have moved the limit.
      search_.restart(lane.limit);
    }
    round_size_.store(search_.round_size(), relaxed);
    return search_.limit();
  }

 private:
  Atomic<std::int64_t> ended_;
  Atomic<std::int64_t> failed_;
  Atomic<std::int64_t> round_size_;
  Atomic<int> heaviest_;

  // Under the lane's lock.
  LimitSearch search_;
  Nanos start_ = 0;
  std::uint64_t refusals_ = 0;
};

}  // namespace bulkhead::detail
