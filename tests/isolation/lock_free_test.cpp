// Events that concern no queued task leave the queue lock-free. The linker sends each call of
// `pthread_mutex_lock` here, to be counted.

#include <gtest/gtest.h>
#include <pthread.h>

#include <any>
#include <stop_token>
#include <thread>

#include "support/rig.hpp"
#include "user_code.hpp"

namespace {
thread_local int locks_taken = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" decltype(pthread_mutex_lock) __real_pthread_mutex_lock;
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks_taken;
  return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace bulkhead::test {
namespace {

constexpr int long_queue = 5000;
/// The timer thread may hold the lock now and then, but each task behind it would take it once.
constexpr int few_locks = long_queue / 4;

/// Queues plain tasks behind the one at the rig's gate, with one that has `last_options` at the
/// end. Calls `disturb`, and gives how many locks the lane's one worker takes to run them.
int locks_to_drain(const Rig& rig, const TaskOptions& last_options, const Job& disturb) {
  const auto read = [] { return locks_taken; };
  Future<int> before = rig.lane.run(read);
  post_many(rig.lane, long_queue, nothing);
  Future<int> after = rig.lane.run(read, last_options);
  disturb();
  rig.release();
  return after.get() - before.get();
}

TEST(LongQueue, MovesBehindTheLockWhenItsLastTaskIsCancelled) {
  const Rig rig(1, 2 * long_queue);
  rig.occupy();
  const Job cancel_one = [&] {
    const std::stop_source source;
    must(rig.lane.post(nothing, {.stop = source.get_token()}));
    source.request_stop();
  };
  EXPECT_GE(locks_to_drain(rig, {}, cancel_one), long_queue);
}

TEST(LongQueue, StaysLockFreeAfterAnAlarmWithNothingDue) {
  const Rig rig(1, 2 * long_queue);
  rig.occupy();
  // A lane's alarm fires within 100 ms of being set, however far off the expiry is.
  const Job wait_for_alarm = [] { std::this_thread::sleep_for(150ms); };
  EXPECT_LT(locks_to_drain(rig, {.max_wait = 1h}, wait_for_alarm), few_locks);
}

TEST(LongQueue, StaysLockFreeAfterARunningTaskTimesOut) {
  const Rig rig(1, 2 * long_queue);
  rig.occupy(1, {.timeout = 50ms});
  const Job wait_for_timeout = [&] {
    EXPECT_TRUE(eventually([&] { return rig.failures.size() == 1; }));
  };
  EXPECT_LT(locks_to_drain(rig, {}, wait_for_timeout), few_locks);
}

TEST(LongQueue, StaysLockFreeAfterAStopForAStartedTask) {
  const Rig rig(1, 2 * long_queue);
  const std::stop_source source;
  must(rig.lane.post(watching_its_token(rig.gate, nothing), {.stop = source.get_token()}));
  ASSERT_TRUE(rig.gate.reached_by(1));
  EXPECT_LT(locks_to_drain(rig, {}, [&] { source.request_stop(); }), few_locks);
}

TEST(Submitting, TakesNoLockIfTheTokenIsStoppedDuringTheCall) {
  const std::stop_source source;
  const Rig rig({.lanes = {{.name = "db"}},
                 .context = {.capture =
                                 [&] {
                                   source.request_stop();
                                   locks_taken = 0;
                                   return std::any();
                                 },
                             .restore = [](const std::any& /*context*/) {}}});
  EXPECT_EQ(rig.lane.post(nothing, {.stop = source.get_token()}).reason(), Reason::cancelled);
  EXPECT_EQ(locks_taken, 0);
}

}  // namespace
}  // namespace bulkhead::test
