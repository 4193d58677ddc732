#pragma once

#include "platform/prefetch.hpp"
#include "platform/sync.hpp"

#include <bulkhead/detail/submission.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace bulkhead::detail {

/// How far `later` is ahead of `earlier`, for counters that may wrap.
constexpr std::int64_t lead(std::uint64_t later, std::uint64_t earlier) noexcept {
  return static_cast<std::int64_t>(later - earlier);
}

/// The circular buffer of a lane's queue, and the submitters' side of it.
///
/// A cell is {sum, task}, where the sum is the total weight of every entry up to this one. Sums
/// only grow, so they do the work of laps: a cell holds a new entry exactly when its sum is above
/// its predecessor's, and the tail is the one cell where the sums step down. One compare-and-swap
/// orders and publishes an entry, so a submitter has no state in which it can hold up another.
/// A cell repeats a value only after 2^64 of weight. Takers never write to a cell.
///
/// It does not know which entries are still needed: `LaneQueue` sees that it never overflows.
class Ring {
 public:
  /// The first entry has position `origin` and a sum just above it.
  Ring(std::size_t most_entries, std::uint64_t origin)
      : mask_(std::bit_ceil(most_entries + 1) - 1),
        cells_(std::make_unique<AtomicPair[]>(mask_ + 1)),
        tail_hint_(origin & mask_) {
    for (std::size_t back = 0; back <= mask_; ++back) {
      cells_[(origin - 1 - back) & mask_].initialize({origin - back, 0});
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return mask_ + 1; }

  [[nodiscard]] std::uint64_t sum_at(std::uint64_t position) const noexcept {
    return cells_[position & mask_].first();
  }

  /// Read it after the sum that showed the entry to be there.
  [[nodiscard]] Task* task_at(std::uint64_t position) const noexcept {
    return std::bit_cast<Task*>(cells_[position & mask_].second());
  }

  /// How many entries lie from `position` up to the tail, if it is at most a lap behind.
  [[nodiscard]] std::size_t distance(std::uint64_t position, const Place& tail) const noexcept {
    return (tail.index - position) & mask_;
  }

  /// A cell that was the tail at some moment during this call.
  [[nodiscard]] Place find_tail() const noexcept {
    constexpr std::size_t nearby = 8;
    Place tail{};
    std::size_t index = tail_hint();
    for (std::size_t steps = 1; !read_tail(index, tail); ++steps) {
      index = (index + 1) & mask_;
      if (steps % nearby == 0) {  // A preempted submitter has stored an old hint.
        index = bisect_from(index);
        tail_hint_.store(index, relaxed);
      }
    }
    return tail;
  }

  /// As `find_tail`, if the tail is where the last submitter left it.
  [[gnu::always_inline]] bool find_tail_at_once(Place& tail) const noexcept {
    return read_tail(tail_hint(), tail);
  }

  /// The same, for a submitter that will publish. It asks for the cache lines as a writer, because
  /// reading and then writing them would fetch each twice.
  [[gnu::always_inline]] bool find_tail_for_writing(Place& tail) const noexcept {
    __builtin_prefetch(&tail_hint_, 1);
    const std::size_t index = tail_hint();
    __builtin_prefetch(&cells_[index], 1);
    __builtin_prefetch(&cells_[(index + prefetch_cells) & mask_], 1);
    return read_tail(index, tail);
  }

  /// Roughly how many entries lie from `position` on. It touches no cell.
  [[nodiscard]] std::size_t rough_length(std::uint64_t position) const noexcept {
    return (tail_hint() - position) & mask_;
  }

  [[nodiscard]] bool is_tail(const Place& place) const noexcept {
    return sum_at(place.index) == place.old_sum;
  }

  /// Fails if anything was published, or `interrupt` was called, since `tail` was found.
  [[gnu::always_inline]] bool publish(const Place& tail, int weight, Task* task) noexcept {
    const std::size_t next = (tail.index + 1) & mask_;
    if (!swap(tail, {tail.sum_before + weight, std::bit_cast<std::uint64_t>(task)})) {
      return false;
    }
    tail_hint_.store(next, relaxed);
    return true;
  }

  /// Makes every submitter that has found the tail, but not yet published, start again.
  void interrupt() noexcept {
    Place tail = find_tail();
    // The old task is gone, so its pointer is free to count interruptions.
    while (!swap(tail, {tail.old_sum, std::bit_cast<std::uint64_t>(tail.old_task) + 1})) {
      tail = find_tail();
    }
  }

  /// For a taker at `position`, whose entry has `sum`: starts to fetch a record that it will need.
  [[gnu::always_inline]] void prefetch(std::uint64_t position, std::uint64_t sum,
                                       std::size_t lines = 1) const noexcept {
    const AtomicPair& ahead = cells_[(position + prefetch_records) & mask_];
    if (lead(ahead.first(relaxed), sum) > 0) {
      claim_lines(std::bit_cast<Task*>(ahead.second(relaxed)), lines);
    }
  }

 private:
  // Each covers a miss to another core at the fastest rate of tasks.
  static constexpr std::size_t prefetch_cells = 16;
  static constexpr std::size_t prefetch_records = 8;

  [[nodiscard]] std::size_t tail_hint() const noexcept { return tail_hint_.load(relaxed); }

  // Where the sums step down, if no submitter moves the tail meanwhile.
  [[nodiscard]] std::size_t bisect_from(std::size_t index) const noexcept {
    const std::uint64_t sum_before = sum_at(index - 1);
    for (std::size_t step = size() / 2; step > 0; step /= 2) {
      index += lead(sum_at(index + step - 1), sum_before) > 0 ? step : 0;
    }
    return index & mask_;
  }

  [[gnu::always_inline]] bool read_tail(std::size_t index, Place& tail) const noexcept {
    const AtomicPair& cell = cells_[index];
    const std::uint64_t sum_before = sum_at(index - 1);
    const std::uint64_t sum = cell.first();
    // Field by field: a wide copy of narrow stores would stall the processor.
    tail.old_task = std::bit_cast<Task*>(cell.second());
    tail.index = index;
    tail.old_sum = sum;
    tail.sum_before = sum_before;
    return lead(sum_before, sum) > 0;
  }

  [[gnu::always_inline]] bool swap(const Place& tail, Pair value) noexcept {
    return cells_[tail.index].compare_exchange(
        {tail.old_sum, std::bit_cast<std::uint64_t>(tail.old_task)}, value);
  }

  std::size_t mask_;
  std::unique_ptr<AtomicPair[]> cells_;
  // Written by submitters. A slow one may set it back, and the next `find_tail` repairs it.
  alignas(2 * cache_line) mutable Atomic<std::size_t> tail_hint_;
};

}  // namespace bulkhead::detail
