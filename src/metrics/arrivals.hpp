#pragma once

#include "platform/sync.hpp"
#include "queue/ring.hpp"
#include "queue/task_header.hpp"

#include <bit>
#include <cstdint>
#include <vector>

namespace bulkhead::detail {

/// When the timed entries of a ring arrived, for readers of stats. They may not look at a task's
/// record, which a worker can free and reuse at any moment.
///
///     | a header's ticks: 40 bits | a hash of the sum before the entry: 24 bits |
class Arrivals {
 public:
  explicit Arrivals(const Ring& ring) : words_(ring.size()) {}

  /// Before the entry is published at `tail`. If another gets that place, the time is as good.
  void note(const Place& tail, TaskHeader header) noexcept {
    if (header.timed()) {
      const std::uint64_t ticks = std::bit_cast<std::uint64_t>(header) & ~tag_mask;
      words_[tail.index].store(ticks | tag(tail.sum_before), relaxed);
    }
  }

  /// The age of the oldest timed entry among the first from `head` on, or 0.
  [[nodiscard]] Nanos oldest(const Ring& ring, std::uint64_t head, Nanos time) const noexcept {
    constexpr std::uint64_t farthest = std::uint64_t{2} << TaskHeader::max_shift;
    for (std::uint64_t at = head; at != head + farthest; ++at) {
      const std::uint64_t sum_before = ring.sum_at(at - 1);
      if (lead(ring.sum_at(at), sum_before) <= 0) {
        break;
      }
      const std::uint64_t word = words_[at & (words_.size() - 1)].load(relaxed);
      if (const auto header = std::bit_cast<TaskHeader>(word);
          header.timed() && (word & tag_mask) == tag(sum_before)) {
        return header.age(time);
      }
    }
    return 0;
  }

 private:
  static constexpr std::uint64_t tag_mask = (std::uint64_t{1} << TaskHeader::ticks_at) - 1;

  // Tells an entry from those of earlier laps, whose sums may end in the same bits.
  static std::uint64_t tag(std::uint64_t sum) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return sum * golden_ratio >> (64 - TaskHeader::ticks_at);
  }

  std::vector<Atomic<std::uint64_t>> words_;
};

}  // namespace bulkhead::detail
