#include <bulkhead/completion_queue.hpp>

#include <algorithm>
#include <memory>
#include <string>

#include "fixture.hpp"

namespace bulkhead::test {
namespace {

using Numbers = std::vector<Future<int>>;

Numbers count_up(const Lane& lane, int count, const TaskOptions& options = {}) {
  Numbers futures;
  for (int number = 0; number < count; ++number) {
    futures.push_back(lane.run([number] { return number; }, options));
  }
  return futures;
}

void expect_counted_up(Numbers futures, int count) {
  ASSERT_EQ(std::ssize(futures), count);
  for (int number = 0; number < count; ++number) {
    ASSERT_TRUE(futures[number].ready());
    ASSERT_EQ(futures[number].get(), number);
  }
}

TEST(WhenAll, OfNothingIsReady) {
  auto none = when_all(Numbers());
  EXPECT_TRUE(none.admission());
  EXPECT_TRUE(none.ready());
  EXPECT_TRUE(none.get().empty());
  bool called = false;
  when_all().on_done([&](Future<std::tuple<>> done) { called = done.ready(); });
  EXPECT_TRUE(called);
}

TEST(WhenAll, IsReadyOnlyWithItsLastPart) {
  ManualRig rig(1, 8);
  auto all = when_all(count_up(rig.lane, 3));
  for (int left = 3; left > 0; --left) {
    EXPECT_FALSE(all.ready());
    EXPECT_TRUE(rig.executor.run_one());
  }
  EXPECT_TRUE(all.ready());
  expect_counted_up(all.get(), 3);
}

TEST(WhenAll, GivesEachPartItsOwnResultErrorOrRefusal) {
  ManualRig rig(1, 2);
  auto text = rig.lane.run([] { return std::make_unique<std::string>("text"); });
  auto broken = rig.lane.run(throwing);
  auto late = rig.lane.run(nothing, {.delay = 1h});
  auto refused = rig.lane.run(nothing);
  auto parts =
      when_all(std::move(text), std::move(broken), std::move(late), std::move(refused)).get();
  EXPECT_EQ(*std::get<0>(parts).get(), "text");
  EXPECT_EQ(outcome_now(std::get<1>(parts)), Reason::threw);
  EXPECT_EQ(outcome_now(std::get<2>(parts)), Reason::none);
  EXPECT_EQ(outcome_now(std::get<3>(parts)), Reason::queue_full);
  EXPECT_TRUE(rig.reported.empty());
}

TEST(WhenAll, RejectsAFutureThatIsUsedUp) {
  EXPECT_THROW(static_cast<void>(when_all(Numbers(1))), std::logic_error);
}

TEST(WhenAll, TakesAHundredThousandPartsThatEndInEitherOrder) {
  constexpr int count = 100'000;
  for (const int direction : {1, -1}) {
    ManualRig rig(1, count);
    Numbers futures;
    for (int number = 0; number < count; ++number) {
      futures.push_back(
          rig.lane.run([number] { return number; }, {.delay = 1h + direction * number * 1ms}));
    }
    int calls = 0;
    when_all(std::move(futures)).on_done([&](Future<Numbers> all) {
      ++calls;
      expect_counted_up(all.get(), count);
    });
    rig.executor.drain();
    EXPECT_EQ(calls, 1);
  }
}

TEST(WhenAll, Nests) {
  for (const bool blocks : {false, true}) {
    ManualRig rig(1, 16);
    std::vector<Future<Numbers>> groups;
    groups.push_back(when_all(count_up(rig.lane, 3, {.delay = 2s})));
    groups.push_back(when_all(count_up(rig.lane, 3, {.delay = 1s})));
    auto all = when_all(std::move(groups));
    groups.clear();
    if (blocks) {
      groups = all.get();
    } else {
      all.on_done([&](auto done) { groups = done.get(); });
      rig.executor.drain();
    }
    ASSERT_EQ(groups.size(), 2U);
    expect_counted_up(groups[0].get(), 3);
    expect_counted_up(groups[1].get(), 3);
  }
}

TEST(WhenAll, ATimedWaitCoversAllPartsTogether) {
  ManualRig rig(1, 8);
  auto all = when_all(rig.lane.run(nothing, {.delay = 4s}), rig.lane.run(nothing, {.delay = 2s}));
  EXPECT_FALSE(all.wait_for(3s));
  EXPECT_EQ(rig.elapsed(), 3s);
  EXPECT_TRUE(all.wait_for(3s));
}

Spawned await_numbers(Future<Numbers> all, Numbers& parts) { parts = co_await all; }

TEST(WhenAll, FailuresOfAnAbandonedJoinReachOnError) {
  ManualRig rig(1, 8);
  const auto failing = [&] {
    Numbers futures;
    futures.push_back(rig.lane.run([]() -> int { throw TaskError(); }));
    futures.push_back(rig.lane.run([] { return 0; }, {.max_wait = 1s}));
    return when_all(std::move(futures));
  };
  static_cast<void>(failing());
  Numbers parts;
  await_numbers(failing(), parts).handle.destroy();
  rig.executor.advance(2s);
  rig.executor.drain();
  EXPECT_TRUE(parts.empty());
  EXPECT_EQ(std::ranges::count(rig.reported, Reason::threw), 2);
  EXPECT_EQ(std::ranges::count(rig.reported, Reason::expired), 2);
}

TEST(WhenAll, WhatItsCallbackThrowsReachesOnError) {
  ManualRig rig(1, 8);
  when_all(count_up(rig.lane, 2)).on_done([](Future<Numbers> /*all*/) { throw TaskError(); });
  rig.executor.drain();
  EXPECT_EQ(rig.reported, std::vector{Reason::threw});
}

TEST(WhenAll, ACallbackMayWaitForPartsThatEndedWithIt) {
  ManualRig rig(1, 8);
  rig.lane.pause();
  auto first = rig.lane.run(nothing);
  auto all = when_all(count_up(rig.lane, 3));
  std::size_t parts = 0;
  first.on_done([&](Future<void> /*dropped*/) { parts = all.get().size(); });
  rig.executor.reset();
  rig.executor.drain();
  EXPECT_EQ(parts, 3U);
}

TEST(WhenAll, AWaitThatCouldNeverEndThrows) {
  Rig rig(1, 8);
  Future<Numbers> all;
  auto waiter = rig.lane.run([&] {
    all = when_all(count_up(rig.lane, 3));
    all.wait();
  });
  EXPECT_EQ(outcome(waiter), Reason::would_deadlock);
  expect_counted_up(all.get(), 3);
  rig.finish();
}

TEST(WhenAll, JoinsPartsOfTwoExecutorsWhileTheyEnd) {
  Rig one(2, 64);
  Rig other(2, 64);
  CompletionQueue queue;
  for (int round = 0; round < 600; ++round) {
    Numbers futures;
    for (int number = 0; number < 8; ++number) {
      futures.push_back((number % 2 == 0 ? one : other).lane.run([number] { return number; }));
    }
    auto all = when_all(std::move(futures));
    Numbers parts;
    if (round % 3 == 0) {
      parts = all.get();
    } else if (round % 3 == 1) {
      await_numbers(std::move(all), parts);
    } else {
      queue.deliver(std::move(all), [&](Future<Numbers> done) { parts = done.get(); });
    }
    one.release();
    other.release();
    queue.run_ready();
    expect_counted_up(std::move(parts), 8);
  }
}

}  // namespace
}  // namespace bulkhead::test
