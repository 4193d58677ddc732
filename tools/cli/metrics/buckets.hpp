#pragma once

#include <bulkhead/stats.hpp>

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bulkhead::cli {

/// The cumulative buckets of one exported histogram, which may arrive in any order. Each call
/// throws `MalformedMetrics` for buckets that the exporter cannot have written.
class ExportedBuckets {
 public:
  /// `bound` is the sample's `le` label.
  void add(std::string_view bound, std::uint64_t cumulative);

  /// The counts for `Histogram::buckets`. Every exported bucket must have been added.
  [[nodiscard]] std::vector<std::uint64_t> fine_buckets() const;

 private:
  // One for each bound from 1 µs to 2^29 µs, and one for +Inf.
  static constexpr std::size_t size = Histogram::bucket_count / Histogram::buckets_per_doubling + 2;

  std::array<std::uint64_t, size> cumulative_{};
  std::bitset<size> present_;
};

}  // namespace bulkhead::cli
