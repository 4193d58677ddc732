#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

/// What a lane with the default handler writes to stderr when `count` posted tasks run.
std::string stderr_of(int count, const Job& task) {
  testing::internal::CaptureStderr();
  post_many(Executor({.name = "shop", .lanes = {{.name = "db", .queue_capacity = count}}}).lane(0),
            count, task);
  return testing::internal::GetCapturedStderr();
}

TEST(OnError, IsToldWhatAPostedTaskThrewBeforeDrainReturns) {
  const Rig rig(1, 5);
  must(rig.lane.post(throwing));
  must(rig.lane.post(nothing));
  rig.lane.drain();
  ASSERT_EQ(rig.reported(), std::vector{Reason::threw});
  const Failure failure = rig.failures.entries().front();
  EXPECT_EQ(failure.lane, "db");
  EXPECT_THROW(std::rethrow_exception(failure.exception), TaskError);
}

TEST(OnError, IsGivenAnErrorForEachPostedTaskThatIsDroppedOrTimesOut) {
  Rig rig(1, 5);
  const std::stop_source source;
  rig.occupy(1, {.timeout = 1ms});
  ASSERT_TRUE(eventually([&] { return rig.stats().overrunning == 1; }));
  must(rig.lane.post(nothing));
  rig.executor.reset();
  must(rig.lane.post(nothing, {.stop = source.get_token()}));
  source.request_stop();
  must(rig.lane.post(nothing, {.max_wait = 0s}));
  rig.release();

  std::vector<Reason> reasons = rig.reported();
  std::ranges::sort(reasons);
  EXPECT_EQ(reasons,
            (std::vector{Reason::reset, Reason::cancelled, Reason::expired, Reason::timed_out}));
  for (const Failure& failure : rig.failures.entries()) {
    EXPECT_EQ(reason_thrown_by([&] { std::rethrow_exception(failure.exception); }), failure.reason);
  }
}

TEST(OnError, IsToldOfAFailureWhoseFutureIsAbandonedBeforeOrAfterIt) {
  Rig rig(1, 5);
  rig.lane.run(throwing).wait();
  EXPECT_EQ(rig.failures.size(), 1U);
  rig.occupy();
  (void)rig.lane.run(nothing);
  rig.executor.reset();
  (void)rig.lane.run(throwing);
  rig.lane.run(throwing).on_done([](Future<void> /*never looked at*/) {});
  rig.release();
  EXPECT_EQ(rig.reported(),
            (std::vector{Reason::threw, Reason::reset, Reason::threw, Reason::threw}));
}

TEST(OnError, IsToldOfAFutureThatIsAbandonedAfterTheExecutorHasGone) {
  Log<Reason> reasons;
  {
    const Future<void> future = Executor({.on_error = [&](const Failure& failure) {
                                  reasons.add(failure.reason);
                                }}).run(throwing);
    EXPECT_EQ(reasons.size(), 0U);
  }
  EXPECT_EQ(reasons.entries(), std::vector{Reason::threw});
}

TEST(OnError, IsNotToldOfRefusals) {
  const Rig rig(1, 0);
  rig.occupy();
  (void)rig.lane.post(nothing);
  (void)rig.lane.run(nothing);
  rig.release();
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(OnError, ThatThrowsHarmsNothing) {
  const Rig rig({.partitions = 1, .on_error = [](const Failure&) { throw TaskError(); }});
  post_many(rig.lane, 3, throwing);
  rig.lane.run(throwing).wait();
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 4, .failed = 4}));
  rig.finish();
}

TEST(OnError, ByDefaultWritesOneLineThatNamesTheLaneAndTheCause) {
  const std::string text = stderr_of(1, [] { throw std::runtime_error("disk\nfull\x1b[2J"); });
  EXPECT_TRUE(mentions(text, {"shop", "db", "disk", "full"}));
  EXPECT_EQ(text.find('\n'), text.size() - 1);
  EXPECT_FALSE(mentions(text, {"\x1b"}));
}

TEST(OnError, ByDefaultLimitsItsRateAndStillCountsEveryFailure) {
  const std::string text = stderr_of(2000, throwing);
  EXPECT_LT(std::ranges::count(text, '\n'), 200);
  int told = 0;
  std::istringstream words(text);
  for (std::string word, before; words >> word; before = word) {
    told += word == "ended:" ? 1 : word == "more" ? std::stoi(before) : 0;
  }
  EXPECT_EQ(told, 2000) << text;
}

}  // namespace
}  // namespace bulkhead::test
