#pragma once

#include "platform/sync.hpp"
#include "queue/ring.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// The takers' side of a lane, which changes by one compare-and-swap.
///
///     | head: 62 bits | leased: 1 bit | gated: 1 bit |   | released: 64 bits |
struct Progress {
  std::uint64_t head;      ///< The position of the oldest entry still in the ring.
  std::uint64_t released;  ///< The total weight of the entries that have ended.
  bool gated = false;      ///< Only the holder of the lane's lock may change it.
  bool leased = false;

  static Progress from(Pair words) noexcept {
    return {words.first >> 2, words.second, (words.first & 1) != 0, (words.first & 2) != 0};
  }
  [[nodiscard]] Pair words() const noexcept {
    return {head << 2 | (leased ? 2 : 0) | (gated ? 1 : 0), released};
  }
  /// After so many steps of a lease.
  [[nodiscard]] Progress after(std::uint64_t steps, bool still_leased) const noexcept {
    return {head + steps, released + steps, false, still_leased};
  }
};

/// How far one position is ahead of another. They have 62 bits, and may wrap.
constexpr std::int64_t positions_ahead(std::uint64_t later, std::uint64_t earlier) noexcept {
  return lead(later << 2, earlier << 2) / 4;
}

/// Holds a lane's `Progress`, and lends it to a taker that runs a stream of tasks alone.
///
/// LEASES. A compare-and-swap is over half of what a tiny task costs its worker. So a worker may
/// mark the progress as leased, and from then on count its steps with plain stores. Each step frees
/// a weight of 1 and takes an entry of weight 1. Readers add the steps to the marked value.
///
/// Any other writer first recalls the lease. The holder stores a step and then looks for a recall;
/// the recaller stores the recall and then reads the steps. The holder has no fence between its
/// two, so the recaller has the kernel fence every thread. Then each step that missed the recall is
/// in what the recaller reads. At most one more may be, which the holder has not yet acted on, so
/// the first recaller to read leaves a verdict that tells the holder whether that one counted.
///
/// Nobody waits for the holder, which may be frozen or inside a task that blocks, or for a
/// recaller: whoever meets a recall finishes it. A holder that is running sees the recall within a
/// task and ends the lease itself, so the kernel is seldom needed.
class ProgressCounter {
 public:
  explicit ProgressCounter(std::uint64_t origin) noexcept
      : lease_(LeaseState{LeaseState::vacant, origin}.word()) {
    progress_.initialize(Progress{origin, origin}.words());
  }

  /// Its value at some moment during this call.
  [[nodiscard, gnu::always_inline]] Progress read() const noexcept {
    const Pair words = snapshot();
    return Progress::from(Progress::from(words).leased ? read_leased() : words);
  }

  /// Fails if the progress is no longer `old`. If that was leased, it recalls the lease and fails.
  [[gnu::always_inline]] bool advance(const Progress& old, const Progress& next) noexcept {
    if (old.leased) [[unlikely]] {
      recall();
      return false;
    }
    // `AtomicPair` reports nothing to ThreadSanitizer, so this says that each task comes after
    // those that freed its slots.
    tsan::release(this);
    return progress_.compare_exchange(old.words(), next.words());
  }

  /// Ends the lease that is running, if there is one.
  void recall() const noexcept;

  [[gnu::always_inline]] void prefetch() const noexcept { __builtin_prefetch(&progress_, 1); }

  // For a holder. `base` is the progress at which its lease began.

  /// As `advance`, and leases the result. `base` takes an entry, so no two leases share a head.
  bool begin_lease(const Progress& old, const Progress& base) noexcept;

  /// Makes `steps` the count. If it says false, only `end_lease` can tell whether that counted.
  [[gnu::always_inline]] bool step(const Progress& base, std::uint64_t steps) noexcept {
    steps_.store(steps, releasing);  // Pairs with the loads in read_leased() and finish_recall().
    light_fence();
    return lease_.load(relaxed) == LeaseState{LeaseState::running, base.head}.word();
  }

  /// Gives how many steps counted: `steps`, unless the last was too late for a recall.
  std::uint64_t end_lease(const Progress& base, std::uint64_t steps) noexcept;

 private:
  ///     | number: 62 bits | phase: 2 bits |
  struct LeaseState {
    enum Phase : std::uint8_t {
      vacant,    // The number is the first head at which a lease may begin.
      running,   // It is the lease's first head.
      recalled,  // So it is here.
      judged,    // It is how many steps counted.
    };

    static LeaseState from(std::uint64_t word) noexcept {
      return {static_cast<Phase>(word % 4), word >> 2};
    }
    [[nodiscard]] std::uint64_t word() const noexcept { return number << 2 | phase; }

    Phase phase;
    std::uint64_t number;
  };

  // Two reads of the head that agree had no lease begin or end between them.
  [[nodiscard, gnu::always_inline]] Pair snapshot() const noexcept {
    for (;;) {
      const Pair words{progress_.first(), progress_.second()};
      if (progress_.first() == words.first) [[likely]] {
        return words;
      }
    }
  }

  // As words, which unlike a `Progress` come back in registers.
  [[nodiscard]] Pair read_leased() const noexcept;
  [[nodiscard]] bool is_still(const Progress& marked) const noexcept {
    return progress_.first() == marked.words().first;
  }
  void finish_recall(const Progress& marked) const noexcept;

  // Mutable, because ending a lease leaves the progress as it was.
  mutable AtomicPair progress_;
  mutable Atomic<std::uint64_t> lease_;
  Atomic<std::uint64_t> steps_;  // Written by the holder, until it leaves the lease vacant.
};

}  // namespace bulkhead::detail
