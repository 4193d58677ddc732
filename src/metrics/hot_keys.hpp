#pragma once

#include "platform/sync.hpp"

#include <bulkhead/stats.hpp>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bulkhead::detail {

/// A Space-Saving sketch of sampled keys, whose counts fade. It always holds every key with more
/// than a sixteenth of the samples.
class HotKeys {
 public:
  /// Counts `key` 2^shift times. It never waits: if the sketch is in use, the sample is skipped.
  void add(std::string_view key, unsigned shift, Nanos time) noexcept;

  std::vector<HotKey> read(Nanos time);

  /// Zero once every count has faded. It takes no lock.
  [[nodiscard]] double top_share(Nanos time) const noexcept {
    return time < top_lasts_until_.load(relaxed) ? top_share_.load(relaxed) : 0;
  }

 private:
  struct Tally {
    std::uint64_t hash = 0;
    std::uint64_t count = 0;
    std::uint64_t inherited = 0;  // From the key that it displaced.

    [[nodiscard]] std::uint64_t certain() const noexcept { return count - inherited; }
  };
  struct Text {
    std::array<char, 64> bytes;
    std::uint8_t size;
  };

  static constexpr std::size_t capacity = 16;

  void fade(Nanos time) noexcept;
  void lock() noexcept;
  void unlock() noexcept { in_use_.store(false, releasing); }

  Atomic<bool> in_use_;
  Atomic<double> top_share_;
  Atomic<Nanos> top_lasts_until_;
  Nanos faded_ = 0;
  std::uint64_t total_ = 0;
  std::array<Tally, capacity> tallies_{};
  std::array<Text, capacity> texts_{};
};

}  // namespace bulkhead::detail
