// A cycle of untimed waits ends with `would_deadlock` in one of them, and nothing else does.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"
#include "user_code.hpp"

namespace bulkhead::test {
namespace {

enum class Awaited : std::uint8_t { task, permit, room };

/// Waits for a slot of the lane, in which a task runs `body` and a permit does nothing.
void wait_for_slot(const Lane& lane, Awaited awaited, const Job& body = nothing, int weight = 1) {
  const TaskOptions options{.weight = weight, .wait_for_room = for_ever};
  if (awaited == Awaited::permit) {
    lane.acquire(options).get().release();
  } else if (awaited == Awaited::task) {
    lane.run(body, options).get();
  } else {
    must(lane.post(body, options));
  }
}

/// Lanes of one slot, with an own worker each or with as many shared ones.
Options single_slots(int lanes, int places, bool are_shared) {
  return {.partitions = lanes,
          .each = {.queue_capacity = places, .workers = are_shared ? 0 : 1},
          .shared_workers = are_shared ? lanes : 0};
}

/// Starts a task that calls `then` once the rig's gate opens.
Future<void> start_held(const Rig& rig, std::size_t lane, const Job& then) {
  const int before = rig.gate.arrivals();
  Future<void> future = rig.executor.lane(lane).run(Job([then, wait = rig.gate.task()] {
    wait();
    then();
  }));
  EXPECT_TRUE(rig.gate.reached_by(before + 1));
  return future;
}

/// Lets the tasks go, and says how many got `would_deadlock`. The others must succeed.
int victims_among(const Rig& rig, std::vector<Future<void>>& tasks) {
  rig.gate.open();
  int victims = 0;
  for (Future<void>& task : tasks) {
    const Reason reason = outcome(task);
    victims += reason == Reason::would_deadlock ? 1 : 0;
    EXPECT_TRUE(reason == Reason::would_deadlock || reason == Reason::none) << to_string(reason);
  }
  rig.finish();
  return victims;
}

void expect_one_victim_in_each_ring(Awaited awaited) {
  for (const int lanes : {2, 3}) {
    for (const bool are_shared : {false, true}) {
      SCOPED_TRACE(std::to_string(lanes) + (are_shared ? " borrowing lanes" : " lanes"));
      const Rig rig(single_slots(lanes, awaited == Awaited::room ? 0 : 1, are_shared));
      std::vector<Future<void>> tasks;
      for (std::size_t index = 0; index < rig.executor.lane_count(); ++index) {
        const Lane next = rig.executor.lane((index + 1) % lanes);
        tasks.push_back(start_held(rig, index, [=] { wait_for_slot(next, awaited); }));
      }
      EXPECT_EQ(victims_among(rig, tasks), 1);
    }
  }
}

TEST(WaitCycle, OfQueuedTasksHasOneVictim) { expect_one_victim_in_each_ring(Awaited::task); }
TEST(WaitCycle, OfPermitsHasOneVictim) { expect_one_victim_in_each_ring(Awaited::permit); }
TEST(WaitCycle, OfWaitsForRoomHasOneVictim) { expect_one_victim_in_each_ring(Awaited::room); }

TEST(WaitCycle, OfMixedWaitsHasOneVictim) {
  const Rig rig({.lanes = {{.name = "a"}, {.name = "b"}, {.name = "c", .queue_capacity = 0}}});
  std::vector<Future<void>> tasks;
  tasks.push_back(
      start_held(rig, 0, [&] { wait_for_slot(rig.executor.lane(1), Awaited::permit); }));
  tasks.push_back(start_held(rig, 1, [&] { wait_for_slot(rig.executor.lane(2), Awaited::room); }));
  tasks.push_back(start_held(rig, 2, [&] { wait_for_slot(rig.lane, Awaited::task); }));
  EXPECT_EQ(victims_among(rig, tasks), 1);
}

TEST(WaitCycle, OfRunningTasksInLanesWithFreeSlotsHasOneVictim) {
  const Rig rig({.partitions = 2, .each = {.max_concurrency = 2}});
  std::vector<Future<void>> tasks(2);
  Log<Reason> waits;
  for (const std::size_t index : {0, 1}) {
    tasks[index] = start_held(
        rig, index, [&, index] { waits.add(reason_thrown_by([&] { tasks[1 - index].wait(); })); });
  }
  rig.finish();
  EXPECT_EQ(waits.distinct(), (std::set{Reason::none, Reason::would_deadlock}));
}

TEST(WaitCycle, OfCallbacksThatKeepTheirWorkersHasOneVictim) {
  for (const bool are_shared : {false, true}) {
    const Rig rig(single_slots(2, 1, are_shared));
    const Gate callbacks;
    Log<Reason> waits;
    for (const std::size_t index : {0, 1}) {
      start_held(rig, index, nothing).on_done(calling([&, index] {
        callbacks.task()();
        const Lane other = rig.executor.lane(1 - index);
        waits.add(reason_thrown_by([&] { wait_for_slot(other, Awaited::task); }));
      }));
    }
    rig.gate.open();
    ASSERT_TRUE(callbacks.reached_by(2));
    callbacks.open();
    rig.finish();
    EXPECT_EQ(waits.distinct(), (std::set{Reason::none, Reason::would_deadlock}));
  }
}

TEST(WaitCycle, OfHandlersThatHoldEverySharedWorkerHasOneVictim) {
  constexpr int handlers = 4;
  constexpr int children = 20;
  const Rig rig(
      {.partitions = 2, .each = {.max_concurrency = 8, .workers = 0}, .shared_workers = handlers});
  const Job handler = [db = rig.executor.lane(1)] {
    std::vector<Future<void>> queries(children);
    std::ranges::generate(queries, [&] { return db.run(nothing); });
    std::ranges::for_each(queries, &Future<void>::get);
  };
  std::vector<Future<void>> tasks(handlers);
  std::ranges::generate(tasks, [&] { return start_held(rig, 0, handler); });
  rig.gate.open();
  EXPECT_EQ(std::ranges::count(tasks, Reason::would_deadlock,
                               [](Future<void>& task) { return outcome(task); }),
            1);
  rig.release();
  EXPECT_EQ(rig.executor.stats().lanes[1].completed, handlers * children);
}

TEST(WaitCycle, SparesLaterTasksThatOnlyWaitForIt) {
  for (const Awaited awaited : {Awaited::task, Awaited::permit}) {
    const Rig rig(single_slots(4, 2, false));
    std::atomic<int> submitted = 0;
    const auto after = [&](int earlier, std::size_t lane) -> Job {
      return [&, earlier, lane] {
        EXPECT_TRUE(eventually([&] { return submitted >= earlier; }));
        ++submitted;
        wait_for_slot(rig.executor.lane(lane), awaited);
      };
    };
    std::vector<Future<void>> cycle;
    cycle.push_back(start_held(rig, 0, after(0, 1)));
    cycle.push_back(start_held(rig, 1, after(0, 0)));
    Future<void> waits_for_cycle = start_held(rig, 2, after(2, 0));
    Future<void> waits_for_that = start_held(rig, 3, after(3, 2));
    EXPECT_EQ(victims_among(rig, cycle), 1);
    EXPECT_EQ(outcome(waits_for_cycle), Reason::none);
    EXPECT_EQ(outcome(waits_for_that), Reason::none);
  }
}

TEST(WaitCycle, IsNotReportedIfOneWaitIsTimed) {
  const Rig rig(single_slots(2, 1, false));
  std::vector<Future<void>> tasks;
  tasks.push_back(start_held(rig, 0, [&] { wait_for_slot(rig.executor.lane(1), Awaited::task); }));
  tasks.push_back(
      start_held(rig, 1, [&] { EXPECT_FALSE(rig.lane.run(nothing).wait_for(5 * a_moment)); }));
  EXPECT_EQ(victims_among(rig, tasks), 0);
}

/// Tasks that wait only for later lanes, so that no cycle can form. Those of the last lane sleep,
/// which makes the others' waits last until the detector has seen them.
class AcyclicWaits {
 public:
  static constexpr std::size_t lanes = 5;

  explicit AcyclicWaits(unsigned seed) : rig_(random_options(seed)) {}

  void expect_no_failure(unsigned seed) {
    race(4, [&](int client) {
      std::minstd_rand random(seed * 4 + client);
      for (int request = 0; request < 3; ++request) {
        call(random() % 2, random);
      }
    });
    rig_.finish();
    EXPECT_EQ(rig_.reported(), std::vector<Reason>{});
  }

 private:
  // There is a shared worker for every slot that lacks an own one, or their lack could be a cycle.
  static Options random_options(unsigned seed) {
    std::minstd_rand random(seed);
    Options options;
    for (std::size_t index = 0; index < lanes; ++index) {
      const int slots = 1 + static_cast<int>(random() % 3);
      const int own_workers = static_cast<int>(random() % (slots + 1));
      options.lanes.push_back({.name = std::to_string(index),
                               .max_concurrency = slots,
                               .queue_capacity = static_cast<int>(random() % 3),
                               .workers = own_workers});
      options.shared_workers += own_workers < slots ? slots : 0;
    }
    return options;
  }

  void call(std::size_t index, std::minstd_rand& random) {
    const Lane lane = rig_.executor.lane(index);
    const Job body = [this, index, seed = random()] { serve(index, seed); };
    const auto awaited = static_cast<Awaited>(random() % 3);
    const int weight = 1 + static_cast<int>(random() % lane.max_concurrency());
    EXPECT_EQ(reason_thrown_by([&] { wait_for_slot(lane, awaited, body, weight); }), Reason::none);
  }

  void serve(std::size_t index, std::uint_fast32_t seed) {
    std::mt19937 mixer(seed);
    std::minstd_rand random(mixer());
    if (index + 1 == lanes) {
      std::this_thread::sleep_for(random() % 8 * 1ms);
      return;
    }
    for (int child = 0; child < 2; ++child) {
      call(index + 1 + random() % (lanes - 1 - index), random);
    }
  }

  Rig rig_;
};

TEST(RandomWaitGraph, WithNoCycleIsNeverReported) {
  for (unsigned seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    AcyclicWaits(seed).expect_no_failure(seed);
  }
}

}  // namespace
}  // namespace bulkhead::test
