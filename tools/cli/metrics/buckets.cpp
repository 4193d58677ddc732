#include "metrics/buckets.hpp"

#include "metrics/exposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace bulkhead::cli {

void ExportedBuckets::add(std::string_view bound, std::uint64_t cumulative) {
  const double doublings = std::log2(parse_number(bound).value_or(0) * 1e6);
  const double nearest = std::round(doublings);
  const bool is_last = doublings == HUGE_VAL;
  if (!is_last && !(nearest >= 0 && nearest < size - 1 && std::abs(doublings - nearest) < 0.01)) {
    throw MalformedMetrics(fmt::format("le=\"{}\" is not the bound of an exported bucket", bound));
  }
  const std::size_t index = is_last ? size - 1 : static_cast<std::size_t>(nearest);
  if (present_[index]) {
    throw MalformedMetrics("the bucket is there twice");
  }
  present_.set(index);
  cumulative_.at(index) = cumulative;
}

// An exported bucket stands for eight fine ones. Its count is spread over them in a fixed order,
// from the middle outwards, so that no fine bucket goes down between two readings.
std::vector<std::uint64_t> ExportedBuckets::fine_buckets() const {
  if (!present_.all()) {
    throw MalformedMetrics("a bucket is missing, so the metrics are cut short or filtered");
  }
  if (!std::ranges::is_sorted(cumulative_)) {
    throw MalformedMetrics("a bucket counts fewer tasks than the one below it");
  }
  constexpr std::size_t spread = Histogram::buckets_per_doubling;
  constexpr std::array<std::size_t, spread> order{4, 3, 6, 1, 5, 2, 7, 0};
  std::vector<std::uint64_t> fine(Histogram::bucket_count);
  fine.front() = cumulative_.front();
  fine.back() = cumulative_.back() - cumulative_.at(size - 2);
  for (std::size_t index = 1; index < size - 1; ++index) {
    const std::uint64_t count = cumulative_.at(index) - cumulative_.at(index - 1);
    for (std::size_t turn = 0; turn < spread; ++turn) {
      fine.at(index * spread - order.at(turn)) = (count + spread - 1 - turn) / spread;
    }
  }
  return fine;
}

}  // namespace bulkhead::cli
