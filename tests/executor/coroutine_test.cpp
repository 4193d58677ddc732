#include <gtest/gtest.h>

#include <atomic>
#include <coroutine>
#include <exception>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

/// The least that a coroutine needs: it starts at once and nobody waits for it.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached await_into(Future<void> future, Log<Reason>& resumptions) {
  try {
    co_await future;
    resumptions.add(Reason::none);
  } catch (const Error& error) {
    resumptions.add(error.reason());
  } catch (const TaskError&) {
    resumptions.add(Reason::threw);
  }
}

Detached sum_across(Lane first, Lane second, int steps, std::atomic<int>& total) {
  const std::function<int()> one = [] { return 1; };
  for (int step = 0; step < steps; ++step) {
    const Lane& lane = step % 2 == 0 ? first : second;
    total += co_await lane.run(one);
  }
}

Detached note_threads(Future<std::thread::id> future, Log<std::thread::id>& threads) {
  threads.add(co_await future);
  threads.add(std::this_thread::get_id());
}

Detached hold_a_permit(Lane lane, Log<std::size_t>& active) {
  const Permit permit = co_await lane.acquire();
  active.add(lane.active());
}

TEST(Coroutine, GetsEachValueAndDrainWaitsForIt) {
  const Rig rig({.partitions = 2});
  std::atomic<int> total = 0;
  sum_across(rig.lane, rig.executor.lane(1), 1000, total);
  rig.release();
  EXPECT_EQ(total, 1000);
}

TEST(Coroutine, ResumesOnTheWorker) {
  const Rig rig(1, 1);
  Log<std::thread::id> threads;
  rig.occupy();
  note_threads(rig.lane.run([] { return std::this_thread::get_id(); }), threads);
  rig.release();
  EXPECT_EQ(threads.size(), 2U);
  EXPECT_EQ(threads.distinct().size(), 1U);
}

TEST(Coroutine, ResumesExactlyOnceHoweverTheTaskEnds) {
  Rig rig(1, 5);
  Log<Reason> resumptions;
  const std::stop_source source;
  rig.occupy();
  await_into(rig.lane.run(nothing, {.weight = 2}), resumptions);
  await_into(rig.lane.run(nothing), resumptions);
  rig.executor.reset();
  await_into(rig.lane.run(nothing, {.stop = source.get_token()}), resumptions);
  source.request_stop();
  await_into(rig.lane.run(nothing, {.max_wait = 1ms}), resumptions);
  ASSERT_TRUE(eventually([&] { return resumptions.size() == 4; }));
  await_into(rig.lane.run(throwing), resumptions);
  rig.release();
  rig.lane.pause();
  await_into(rig.lane.run(nothing), resumptions);
  rig.executor.dispose();
  EXPECT_EQ(resumptions.entries(),
            (std::vector{Reason::bad_weight, Reason::reset, Reason::cancelled, Reason::expired,
                         Reason::threw, Reason::closed}));
  EXPECT_EQ(rig.failures.size(), 0U);
}

TEST(Coroutine, AwaitsAPermit) {
  const Rig rig(1, 5);
  Log<std::size_t> active;
  rig.occupy();
  hold_a_permit(rig.lane, active);
  EXPECT_EQ(active.size(), 0U);
  rig.finish();
  EXPECT_EQ(active.entries(), std::vector<std::size_t>{1});
}

}  // namespace
}  // namespace bulkhead::test
