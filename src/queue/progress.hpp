#pragma once

#include "platform/sync.hpp"
#include "queue/ring.hpp"

#include <cassert>
#include <cstdint>

namespace bulkhead::detail {

/// How far one position is ahead of another. Positions have 63 bits, and may wrap.
constexpr std::int64_t positions_ahead(std::uint64_t later, std::uint64_t earlier) noexcept {
  return lead(later << 1, earlier << 1) / 2;
}

/// The takers' side of a lane's queue, which changes by one compare-and-swap.
///
///     | head: 63 bits | gated: 1 bit |   | released: 64 bits |
struct Progress {
  std::uint64_t head;      ///< The position of the oldest entry still in the ring.
  std::uint64_t released;  ///< The total weight of the entries that have ended.
  bool gated = false;      ///< Only the holder of the lane's lock may change it.
};

class AtomicProgress {
 public:
  explicit AtomicProgress(std::uint64_t origin) noexcept {
    words_.initialize(words_of({origin, origin}));
  }

  /// Its value at some moment during this call.
  [[nodiscard, gnu::always_inline]] Progress read() const noexcept {
    for (;;) {
      const Pair words{words_.first(), words_.second()};
      if (words_.first() == words.first) [[likely]] {
        return {words.first >> 1, words.second, (words.first & 1) != 0};
      }
    }
  }

  /// Fails if the progress is no longer `old`.
  [[gnu::always_inline]] bool advance(const Progress& old, const Progress& next) noexcept {
    assert(positions_ahead(next.head, old.head) >= 0 && lead(next.released, old.released) >= 0);
    // `AtomicPair` reports nothing to ThreadSanitizer, so this says that each task comes after
    // those that freed its slots.
    tsan::release(this);
    return words_.compare_exchange(words_of(old), words_of(next));
  }

 private:
  static Pair words_of(const Progress& progress) noexcept {
    return {progress.head << 1 | (progress.gated ? 1 : 0), progress.released};
  }

  AtomicPair words_;
};

}  // namespace bulkhead::detail
