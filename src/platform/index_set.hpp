#pragma once

#include "platform/sync.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace bulkhead::detail {

/// A set of small numbers that any thread may change. Adding is idempotent, so, unlike a queue, it
/// has no half-done state in which a frozen thread could hide a member from others.
class IndexSet {
 public:
  explicit IndexSet(std::size_t size) : words_((size + word_bits - 1) / word_bits) {}

  [[nodiscard]] bool contains(std::size_t index) const noexcept {
    return (words_[index / word_bits].load() & bit(index)) != 0;
  }
  void add(std::size_t index) noexcept { words_[index / word_bits].fetch_or(bit(index)); }
  /// True for the one caller that removed it.
  bool claim(std::size_t index) noexcept {
    return (words_[index / word_bits].fetch_and(~bit(index)) & bit(index)) != 0;
  }

  /// The first member that `accept`s, going once round from `start`.
  template <class Accept>
  std::optional<std::size_t> find(std::size_t start, Accept accept) const noexcept {
    const std::size_t count = words_.size();
    const std::uint64_t before_start = bit(start) - 1;
    std::size_t word = start / word_bits;
    for (std::size_t step = 0; step <= count && count > 0; ++step, ++word) {
      word = word < count ? word : 0;
      std::uint64_t members = words_[word].load();
      members &= step == 0 ? ~before_start : step == count ? before_start : members;
      for (; members != 0; members &= members - 1) {
        if (const std::size_t index = word * word_bits + std::countr_zero(members); accept(index)) {
          return index;
        }
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool empty() const noexcept {
    return !find(0, [](std::size_t) { return true; });
  }

 private:
  static constexpr std::size_t word_bits = 64;
  static std::uint64_t bit(std::size_t index) noexcept {
    return std::uint64_t{1} << index % word_bits;
  }

  std::vector<Atomic<std::uint64_t>> words_;
};

}  // namespace bulkhead::detail
