#pragma once

#include <bulkhead/bulkhead.hpp>

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "log.hpp"
#include "outcomes.hpp"
#include "waiting.hpp"

// An executor under test, and the checks that most tests end with.
namespace bulkhead::test {

/// A lane's task counters, to compare all at once.
struct Counts {
  std::uint64_t accepted = 0;
  std::uint64_t refused = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t active = 0;
  std::uint64_t pending = 0;

  bool operator==(const Counts&) const = default;

  friend std::ostream& operator<<(std::ostream& out, const Counts& counts) {
    return out << "accepted " << counts.accepted << ", refused " << counts.refused << ", completed "
               << counts.completed << ", failed " << counts.failed << ", dropped " << counts.dropped
               << ", active " << counts.active << ", pending " << counts.pending;
  }
};

inline Counts counts_of(const LaneStats& lane) {
  return {lane.accepted, lane.refused, lane.completed, lane.failed,
          lane.dropped,  lane.active,  lane.pending};
}

/// For a submission that sets a test up. A refusal throws, which fails the test.
inline void must(const Admission& admission) {
  if (!admission) {
    throw Error(admission);
  }
}

inline void post_many(const Submitter& target, int count, const Job& task,
                      const TaskOptions& options = {}) {
  for (int posted = 0; posted < count; ++posted) {
    must(target.post(task, options));
  }
}

/// Posts tasks that wait at the gate until the lane is full, and says how many it took.
inline int fill(const Lane& lane, const Gate& gate) {
  const int bound = lane.max_concurrency() + lane.queue_capacity();
  int accepted = 0;
  while (accepted <= bound && lane.post(gate.task())) {
    ++accepted;
  }
  return accepted;
}

/// Refills an idle lane, which finds any slot or queue place that was leaked or freed twice.
inline void expect_exact_bound(const Lane& lane) {
  const Gate gate;
  EXPECT_EQ(fill(lane, gate), lane.max_concurrency() + lane.queue_capacity());
  EXPECT_EQ(lane.active(), static_cast<std::size_t>(lane.max_concurrency()));
  EXPECT_TRUE(lane.is_full());
  gate.open();
  lane.drain();
}

/// An executor that logs what `on_error` is told, its first lane, and a gate for its tasks.
class Rig {
 public:
  explicit Rig(Options options) : executor(logging(std::move(options))) {}

  /// One lane, named "db".
  Rig(int slots, int queue_capacity)
      : Rig({.lanes = {
                 {.name = "db", .max_concurrency = slots, .queue_capacity = queue_capacity}}}) {}

  /// Returns once that many more of the lane's tasks have started and wait at the gate.
  void occupy(int tasks = 1, const TaskOptions& options = {}) const {
    const int before = gate.arrivals();
    post_many(lane, tasks, gate.task(), options);
    if (!gate.reached_by(before + tasks)) {
      throw std::runtime_error("tasks with free slots did not start");
    }
  }

  /// Opens the gate and drains the executor.
  void release() const {
    gate.open();
    if (!executor.drain_for(patience)) {
      throw std::runtime_error("the executor did not drain");
    }
  }

  /// Releases, then checks that every task is accounted for and that every lane is as good as new.
  void finish() const {
    release();
    for (const LaneStats& each : executor.stats().lanes) {
      EXPECT_EQ(each.accepted, each.completed + each.failed + each.dropped) << counts_of(each);
      EXPECT_EQ(each.active + each.pending, 0U) << counts_of(each);
      EXPECT_EQ(each.slots_in_use, 0);
      expect_exact_bound(executor.lane(each.name));
    }
  }

  [[nodiscard]] LaneStats stats() const { return executor.stats().lanes.front(); }
  [[nodiscard]] Counts counts() const { return counts_of(stats()); }

  /// The reasons that `on_error` was given, in order.
  [[nodiscard]] std::vector<Reason> reported() const {
    std::vector<Reason> reasons;
    for (const Failure& failure : failures.entries()) {
      reasons.push_back(failure.reason);
    }
    return reasons;
  }

  Log<Failure> failures;
  Executor executor;
  Lane lane = executor.lane(0);
  Gate gate;

 private:
  Options logging(Options options) {
    if (!options.on_error) {
      options.on_error = [this](const Failure& failure) { failures.add(failure); };
    }
    return options;
  }
};

/// Runs a test on a lane with workers of its own, on one that borrows them all, and, if it has
/// several slots, on one with some of each.
inline void for_each_staffing(int slots, int queue_capacity,
                              const std::function<void(Rig&)>& test) {
  for (const int own : std::set{0, 1, slots}) {
    SCOPED_TRACE(std::to_string(own) + " own workers");
    Rig rig({.lanes = {{.name = "db",
                        .max_concurrency = slots,
                        .queue_capacity = queue_capacity,
                        .workers = own}},
             .shared_workers = slots - own});
    test(rig);
  }
}

}  // namespace bulkhead::test
