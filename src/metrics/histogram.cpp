#include <bulkhead/stats.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

namespace bulkhead {
namespace {

using std::chrono::nanoseconds;

constexpr std::size_t steps = Histogram::buckets_per_doubling;
constexpr std::int64_t first_bound = 1000;
constexpr std::int64_t first_step = first_bound / steps;

}  // namespace

std::size_t Histogram::bucket_of(nanoseconds value) noexcept {
  if (value.count() < first_bound) {
    return 0;
  }
  const auto units = static_cast<std::uint64_t>(value.count() / first_step);
  const std::size_t doublings = std::bit_width(units) - std::bit_width(steps);
  return std::min(1 + doublings * steps + (units >> doublings) - steps, bucket_count - 1);
}

nanoseconds Histogram::upper_bound(std::size_t bucket) noexcept {
  if (bucket >= bucket_count - 1) {
    return nanoseconds::max();
  }
  return nanoseconds(first_step * static_cast<std::int64_t>(steps + bucket % steps)
                     << bucket / steps);
}

void Histogram::add(nanoseconds value) {
  const std::size_t bucket = bucket_of(value);
  buckets.resize(std::max(buckets.size(), bucket + 1));
  ++buckets[bucket];
  sum += value;
}

Histogram& Histogram::operator+=(const Histogram& other) {
  buckets.resize(std::max(buckets.size(), other.buckets.size()));
  for (std::size_t bucket = 0; bucket < other.buckets.size(); ++bucket) {
    buckets[bucket] += other.buckets[bucket];
  }
  sum += other.sum;
  return *this;
}

std::uint64_t Histogram::count() const noexcept {
  return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
}

// The middle of a bucket is within 6.25% of all that the bucket holds.
nanoseconds Histogram::quantile(double q) const noexcept {
  const double rank = std::clamp(q, 0.0, 1.0) * static_cast<double>(count());
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    seen += buckets[bucket];
    if (seen > 0 && static_cast<double>(seen) >= rank) {
      const nanoseconds low = bucket == 0 ? nanoseconds(0) : upper_bound(bucket - 1);
      return bucket == bucket_count - 1 ? low : (low + upper_bound(bucket)) / 2;
    }
  }
  return nanoseconds(0);
}

}  // namespace bulkhead
