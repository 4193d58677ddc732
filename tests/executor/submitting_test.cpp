#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "captures.hpp"
#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

int forty_two() { return 42; }

TEST(Submitting, EveryFormRunsItsTask) {
  const Rig rig({.partitions = 1, .each = {.max_concurrency = 8}});
  std::atomic<int> ran = 0;
  const Job task = counting(ran);
  for (const Submitter* target : std::array<const Submitter*, 2>{&rig.executor, &rig.lane}) {
    must(target->post(task));
    must(target->post("key", task));
    must(target->try_post(task));
    must(target->try_post("key", task));
    target->run(task).get();
    target->run("key", task).get();
    target->try_run(task).value().get();
    target->try_run("key", task).value().get();
    rig.executor.drain();
  }
  EXPECT_EQ(ran, 16);
}

TEST(Submitting, TakesAnyCallable) {
  const Rig rig(1, 10);
  EXPECT_EQ(rig.lane.run(forty_two).get(), 42);
  EXPECT_EQ(rig.lane.run(std::function<int()>(forty_two)).get(), 42);
  EXPECT_EQ(rig.lane.run([owned = std::make_unique<int>(41)]() mutable { return ++*owned; }).get(),
            42);
  std::array<int, 1000> large{};
  large.back() = 42;
  EXPECT_EQ(rig.lane.run([large] { return large.back(); }).get(), 42);
}

TEST(Submitting, CopiesAnLvalue) {
  const Rig rig(1, 10);
  const auto capture = std::make_shared<int>();
  Job task = holding(capture);
  must(rig.lane.post(task));
  rig.release();
  EXPECT_EQ(capture.use_count(), 2);
}

TEST(Submitting, AnEmptyFunctionIsRefused) {
  const Rig rig(1, 10);
  void (*const null)() = nullptr;
  EXPECT_EQ(rig.lane.post(Job()).reason(), Reason::empty_task);
  EXPECT_EQ(rig.lane.try_post(null).reason(), Reason::empty_task);
  EXPECT_EQ(outcome(rig.lane.try_run(Job()).value()), Reason::empty_task);
  EXPECT_EQ(rig.stats().refused_by[Reason::empty_task], 3U);
}

TEST(Submitting, TryNeverQueues) {
  const Rig rig(1, 10);
  rig.occupy();
  const Admission admission = rig.lane.try_post(nothing, {.wait_for_room = 1h});
  EXPECT_FALSE(admission);
  EXPECT_EQ(admission.reason(), Reason::no_slot);
  EXPECT_EQ(admission.limit(), 1);
  EXPECT_FALSE(rig.lane.try_run(nothing));
  EXPECT_EQ(rig.counts(), (Counts{.accepted = 1, .refused = 2, .active = 1}));
}

TEST(Submitting, ARefusalNamesTheLaneAndTheLimitAndOutlivesTheExecutor) {
  std::optional<Future<void>> refused;
  {
    const Rig rig(2, 37);
    fill(rig.lane, rig.gate);
    refused = rig.lane.run(nothing);
  }
  EXPECT_TRUE(refused->ready());
  EXPECT_EQ(refused->admission().reason(), Reason::queue_full);
  EXPECT_EQ(refused->admission().lane(), "db");
  EXPECT_EQ(refused->admission().limit(), 37);
  try {
    refused->get();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.lane(), "db");
    EXPECT_TRUE(mentions(error.what(), {"db", "queue_full", "37"}));
  }
}

TEST(Submitting, AThrowingCopyReachesTheCallerAndLeaksNothing) {
  const Rig rig(1, 2);
  const ThrowsWhenCopied task;
  EXPECT_THROW((void)rig.lane.post(task), TaskError);
  EXPECT_THROW((void)rig.lane.run(task, {.timeout = 1h}), TaskError);
  EXPECT_EQ(rig.counts(), Counts{});
  rig.finish();
}

TEST(Submitting, TheExecutorSumsItsLanesAndIsFullOnlyWhenAllAre) {
  const Rig rig({.partitions = 2, .each = {.max_concurrency = 2, .queue_capacity = 3}});
  fill(rig.lane, rig.gate);
  EXPECT_FALSE(rig.executor.is_full());
  fill(rig.executor.lane(1), rig.gate);
  EXPECT_TRUE(rig.executor.is_full());
  EXPECT_EQ(rig.executor.active(), 4U);
  EXPECT_EQ(rig.executor.pending(), 6U);
}

TEST(Submitting, EveryReasonHasItsOwnName) {
  std::set<std::string_view> names;
  for (std::size_t reason = 0; reason < reason_count; ++reason) {
    names.insert(to_string(static_cast<Reason>(reason)));
  }
  EXPECT_EQ(names.size(), reason_count);
  EXPECT_EQ(to_string(Reason::would_deadlock), "would_deadlock");
  EXPECT_EQ(to_string(Reason::timed_out), "timed_out");
}

TEST(Submitting, TakesACallableThatRunsOnlyAsAnRvalue) {
  struct Once {
    int operator()() && { return 7; }
  };
  const Rig rig(1, 1);
  std::vector<Future<int>> futures(1);
  EXPECT_FALSE(futures[0].valid());
  futures[0] = rig.lane.run(Once{});
  EXPECT_EQ(futures[0].get(), 7);
}

}  // namespace
}  // namespace bulkhead::test
