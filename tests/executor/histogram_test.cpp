#include <bulkhead/stats.hpp>

#include <gtest/gtest.h>

#include <array>
#include <chrono>

namespace bulkhead::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using RealSeconds = std::chrono::duration<double>;

TEST(Histogram, BucketsRunFromAMicrosecondToMinutesWithNoGap) {
  constexpr std::size_t last = Histogram::bucket_count - 1;
  EXPECT_EQ(Histogram::bucket_of(nanoseconds::min()), 0U);
  EXPECT_EQ(Histogram::bucket_of(nanoseconds::max()), last);
  EXPECT_EQ(Histogram::upper_bound(0), 1us);
  EXPECT_EQ(Histogram::upper_bound(80), 1024us);
  EXPECT_GT(Histogram::upper_bound(last - 1), 8min);
  EXPECT_EQ(Histogram::upper_bound(last), nanoseconds::max());
  for (std::size_t bucket = 0; bucket < last; ++bucket) {
    EXPECT_EQ(Histogram::bucket_of(Histogram::upper_bound(bucket) - 1ns), bucket);
    EXPECT_EQ(Histogram::bucket_of(Histogram::upper_bound(bucket)), bucket + 1);
  }
}

TEST(Histogram, AnyValueComesBackWithinATenth) {
  for (nanoseconds value = 1us; value < 8min; value += value / 37) {
    Histogram histogram;
    histogram.add(value);
    ASSERT_NEAR(RealSeconds(histogram.quantile(0.5)) / value, 1, 0.1) << value.count();
  }
}

TEST(Histogram, MergesCountsSumsAndQuantiles) {
  EXPECT_EQ(Histogram().quantile(0.5), 0ns);
  std::array<Histogram, 2> halves;
  for (int step = 1; step <= 1000; ++step) {
    halves.at(step <= 500 ? 0 : 1).add(step * 1ms);
  }
  const Histogram whole = halves[0] += halves[1];
  EXPECT_EQ(whole.count(), 1000U);
  EXPECT_NEAR(whole.sum.count(), 500.5, 1e-6);
  EXPECT_NEAR(RealSeconds(whole.quantile(0)) / 1ms, 1, 0.1);
  EXPECT_NEAR(RealSeconds(whole.quantile(1)) / 1s, 1, 0.1);
  EXPECT_NEAR(RealSeconds(whole.quantile(0.25)) / 250ms, 1, 0.1);
  EXPECT_NEAR(RealSeconds(whole.quantile(0.75)) / 750ms, 1, 0.1);
}

}  // namespace
}  // namespace bulkhead::test
