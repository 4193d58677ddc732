#include "metrics/counters.hpp"
#include "metrics/hot_keys.hpp"
#include "metrics/sampler.hpp"
#include "queue/task_header.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>

namespace bulkhead::detail {
namespace {

TEST(TaskHeader, KeepsEachFieldApartAtItsExtremes) {
  for (const int weight : {1, 2, max_slots}) {
    for (const unsigned shift : {0U, TaskHeader::max_shift}) {
      const TaskOps operations{};
      Task task(operations);
      TaskHeader(weight, shift, never - second).attach_to(task);
      const TaskHeader label = TaskHeader::of(task);
      EXPECT_EQ(label.weight(), weight);
      EXPECT_EQ(label.shift(), shift);
      EXPECT_EQ(label.age(never - second + 1024), 1024);
    }
  }
}

TEST(TaskHeader, IsBareOnlyForAnUntimedTaskOfWeightOne) {
  EXPECT_TRUE(TaskHeader(1).is_zero());
  EXPECT_FALSE(TaskHeader(2).is_zero());
  EXPECT_FALSE(TaskHeader(2).timed());
  EXPECT_FALSE(TaskHeader(1, 0, 0).is_zero());
}

TEST(TaskHeader, HasNoAgeBeforeItWasSubmitted) {
  EXPECT_EQ(TaskHeader(1, 0, 10 * second).age(10 * second - millisecond), 0);
}

TEST(Sampler, TimesEveryTaskAtLowRatesAndKeepsEnoughSamplesAtHighOnes) {
  LaneSampler sampler(now());
  Nanos time = now();
  std::uint64_t tasks = ~std::uint64_t{0} >> 8;
  const auto count = [&] { return tasks; };
  sampler.update(time += second, count);
  for (std::uint64_t rate = 1; rate < 1'000'000'000; rate += rate / 2 + 1) {
    tasks += rate;
    const unsigned shift = sampler.update(time += second, count);
    EXPECT_EQ(shift == 0, rate < 30'000) << rate;
    EXPECT_GE(rate >> shift, std::min<std::uint64_t>(rate, 1500)) << rate;
    EXPECT_LE(shift, TaskHeader::max_shift);
  }
  EXPECT_EQ(sampler.update(time += second, count), 0U);
}

TEST(HotKeySketch, HoldsEveryKeyAboveASixteenthAndNeverOvercounts) {
  for (unsigned seed = 1; seed <= 5; ++seed) {
    constexpr std::uint64_t samples = 4000;
    std::minstd_rand random(seed);
    HotKeys sketch;
    std::map<std::string, std::uint64_t> truth;
    for (std::uint64_t sample = 0; sample < samples; ++sample) {
      const std::string key = std::to_string(random() % 3 == 0 ? random() % 4 : random() % 1000);
      sketch.add(key, 0, second);
      ++truth[key];
    }
    std::map<std::string, std::uint64_t> listed;
    for (const HotKey& hot : sketch.read(second)) {
      listed[hot.key] = hot.count;
    }
    for (const auto& [key, count] : truth) {
      EXPECT_LE(listed[key], count);
      EXPECT_GE(listed[key] + samples / 16, count);
    }
  }
}

TEST(HotKeySketch, WeighsSamplesAndLetsOldOnesFade) {
  HotKeys sketch;
  sketch.add("old", 7, second);
  EXPECT_EQ(sketch.top_share(second), 1.0);
  EXPECT_EQ(sketch.top_share(200 * second), 1.0);
  EXPECT_EQ(sketch.top_share(300 * second), 0.0);
  EXPECT_EQ(sketch.read(second).at(0).count, 128U);
  sketch.add("new", 6, 91 * second);
  const std::vector<HotKey> keys = sketch.read(91 * second);
  ASSERT_EQ(keys.size(), 2U);
  EXPECT_EQ(keys[0].key, "new");
  EXPECT_EQ(keys[0].share, 0.8);
  EXPECT_EQ(keys[1].count, 16U);
  EXPECT_TRUE(sketch.read(never).empty());
}

TEST(LiveHistogram, PutsAValueOnEitherSideOfEachBoundInItsOwnBucket) {
  LiveHistogram live;
  for (std::size_t bucket = 0; bucket + 1 < Histogram::bucket_count; ++bucket) {
    live.add(Histogram::upper_bound(bucket).count() - 1, 0);
    live.add(Histogram::upper_bound(bucket).count(), 1);
  }
  Histogram expected;
  expected.buckets.assign(Histogram::bucket_count, 3);
  expected.buckets.front() = 1;
  expected.buckets.back() = 2;
  Histogram histogram;
  live.read(histogram);
  EXPECT_EQ(histogram.buckets, expected.buckets);
}

TEST(LiveHistogram, SumsMoreNanosecondsThanSixtyFourBitsHold) {
  LiveHistogram live;
  live.add(never, 8);
  Histogram histogram;
  live.read(histogram);
  EXPECT_EQ(histogram.buckets.back(), 256U);
  EXPECT_DOUBLE_EQ(histogram.sum.count(), 256 * (static_cast<double>(never) / 1e9));
}

}  // namespace
}  // namespace bulkhead::detail
