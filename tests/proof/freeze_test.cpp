// The lock-free promise, with threads stopped by a signal at whatever instruction they have
// reached.

#include "memory/depot.hpp"
#include "memory/slab.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>

#include "freezer.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

constexpr int freezes = scaled(4000);
constexpr int lane_slots = 3;
constexpr int lane_places = 4;  // A ring of eight cells, which each round laps.

// Counts what is accepted and what becomes of it.
struct Tally {
  auto task() {
    return [this] { ++ran; };
  }
  bool count(const Admission& admission) {
    accepted += admission ? 1 : 0;
    return static_cast<bool>(admission);
  }

  std::atomic<std::size_t> accepted = 0;
  std::atomic<std::size_t> ran = 0;
  std::atomic<std::size_t> dropped = 0;
};

Options two_lanes(Tally& tally, int own_workers, bool is_fair) {
  return {.lanes = {{.name = "busy",
                     .max_concurrency = lane_slots,
                     .queue_capacity = lane_places,
                     .keys = {"key"},
                     .workers = own_workers,
                     .fair = is_fair},
                    {.name = "other", .workers = own_workers == 0 ? 0 : 1}},
          .shared_workers = lane_slots - own_workers,
          .on_error = [&tally](const Failure&) { ++tally.dropped; }};
}

// Submits tasks and cancels them, so that the lane's lock and backlog are in use. It does so many
// for each call of `go`, to leave the CPUs to the others.
class Canceller {
 public:
  Canceller(const Lane& lane, Tally& tally)
      : thread_([this, lane, &tally] {
          for (int seen = 0; (rounds_.wait(seen), seen = rounds_) >= 0;) {
            const std::lock_guard lock(mutex);
            for (const int weight : {1, 3, 2, 1}) {
              std::stop_source stop;
              tally.count(lane.post(tally.task(), {.weight = weight, .stop = stop.get_token()}));
              stop.request_stop();
            }
          }
        }) {}
  ~Canceller() {
    rounds_ = -1;
    rounds_.notify_one();
  }

  void go() {
    ++rounds_;
    rounds_.notify_one();
  }

  std::mutex mutex;  ///< Hold it to keep the canceller out.

 private:
  std::atomic<int> rounds_ = 0;
  std::jthread thread_;
};

bool runs_a_task(const Lane& lane, int weight) {
  const Future<void> future =
      lane.run("probe", [] {}, {.weight = weight, .wait_for_room = patience});
  return future.admission() && future.wait_for(patience);
}

void submit_in_every_plain_way(Rig& rig, Tally& tally) {
  tally.count(rig.lane.post(tally.task()));
  tally.count(rig.executor.post("key", tally.task(), {.weight = 2}));
  tally.count(rig.lane.try_post(tally.task(), {.weight = 3}));
  tally.count(rig.lane.run(tally.task()).admission());
  tally.accepted += rig.lane.post_bulk(std::array{tally.task(), tally.task()});
}

// A task that needs every slot starts only after all before it have ended.
bool has_its_whole_capacity(const Lane& lane) {
  if (!runs_a_task(lane, lane_slots)) {
    return false;
  }
  const Gate gate;
  int keys = 0;
  while (keys <= lane_slots + lane_places && lane.post(keys, gate.task())) {
    ++keys;
  }
  const bool is_whole = keys == lane_slots + lane_places && gate.reached_by(lane_slots);
  gate.open();
  return is_whole && runs_a_task(lane, lane_slots);
}

void expect_all_accounted_for(Rig& rig, const Tally& tally, const Freezer& freezer, bool is_fair) {
  if (is_fair) {
    rig.release();
    EXPECT_TRUE(rig.lane.keys().empty());
    EXPECT_TRUE(has_its_whole_capacity(rig.lane));
  } else {
    rig.finish();
  }
  EXPECT_EQ(tally.accepted, tally.ran + tally.dropped);
  testing::Test::RecordProperty("instructions", freezer.places());
}

void freeze_a_submitter(int own_workers, bool is_fair = false) {
  Tally tally;
  Freezer freezer;
  Rig rig(two_lanes(tally, own_workers, is_fair));
  {
    Canceller canceller(rig.lane, tally);
    const std::jthread submitter =
        freezer.start_looping([&] { submit_in_every_plain_way(rig, tally); });
    EXPECT_TRUE(freezer.freeze(freezes, [&](int round) {
      canceller.go();
      bool passed = runs_a_task(rig.lane, 1 + round % lane_slots);
      // In a fair lane, a heavy task that has run does not show that the lane is empty.
      if (round % 4 == 0 && !is_fair) {
        const std::lock_guard lock(canceller.mutex);
        passed = passed && has_its_whole_capacity(rig.lane);
      }
      canceller.go();
      return passed;
    }));
  }
  expect_all_accounted_for(rig, tally, freezer, is_fair);
}

TEST(FrozenSubmitter, HoldsUpNobodyInALaneWithItsOwnWorkers) { freeze_a_submitter(lane_slots); }

TEST(FrozenSubmitter, HoldsUpNobodyInALaneThatBorrowsSome) { freeze_a_submitter(1); }

TEST(FrozenSubmitter, HoldsUpNobodyInALaneThatBorrowsAll) { freeze_a_submitter(0); }

TEST(FrozenSubmitter, HoldsUpNobodyInAFairLane) { freeze_a_submitter(lane_slots, true); }

TEST(FrozenSubmitter, HoldsUpNobodyInAFairLaneThatBorrowsAll) { freeze_a_submitter(0, true); }

// Takes enough records, and gives them back, that they go through the depot or, with `overflow`,
// through the slabs too.
void churn_records(bool overflow) {
  constexpr std::size_t depot_records = detail::depot::magazines * detail::depot::magazine_records;
  std::array<void*, depot_records + 1024> room;
  const auto records = std::span(room).first(overflow ? room.size() : 1024);
  std::ranges::generate(records, [] { return detail::allocate_record(1); });
  std::ranges::for_each(records, [](void* record) { detail::free_record(record, 1); });
}

int count_slabs() {
  int count = 0;
  for (const detail::Slab* slab = detail::Slab::newest(); slab != nullptr; slab = slab->older()) {
    ++count;
  }
  return count;
}

TEST(FrozenSubmitter, DoesNotMakeTheRecordPoolGrow) {
  if (under_tsan) {
    GTEST_SKIP() << "ThreadSanitizer's 16-byte atomics take a lock, which a frozen thread may hold";
  }
  Freezer freezer;
  const int slabs_before = count_slabs();
  const std::jthread submitter = freezer.start_looping([] {
    churn_records(false);
    churn_records(true);
  });
  EXPECT_TRUE(freezer.freeze(freezes / 4, [&](int /*round*/) {
    for (int round = 0; round < 10; ++round) {
      churn_records(round % 5 == 0);
    }
    // The two threads' records fill three. The frozen one may withhold one, or be adding one.
    return count_slabs() <= slabs_before + 5;
  }));
}

// A task that posts its successor while there is fuel, and so keeps a worker running.
struct Chain {
  void operator()() const {
    ++tally->ran;
    if (const int left = --*fuel; left > 0) {
      tally->count(lane->post(*this, {.weight = left % 8 == 0 ? 2 : 1}));
    }
  }

  const Lane* lane;
  Tally* tally;
  std::atomic<int>* fuel;
};

// The frozen worker may hold its lane's lock. A submitter that waited for it would never return.
void freeze_a_worker(int own_workers, bool is_fair = false) {
  if (under_tsan) {
    GTEST_SKIP() << "ThreadSanitizer holds a signal back while its thread sleeps on a futex";
  }
  Tally tally;
  Freezer freezer;
  std::atomic<int> fuel = 0;
  Options options = two_lanes(tally, own_workers, is_fair);
  if (own_workers == 0) {
    options.shared_workers += 2;  // One is frozen, and the busy lane may hold one for each slot.
  }
  options.on_worker_start = [&](const WorkerInfo& worker) {
    if (worker.index == 0 && worker.lane == (own_workers > 0 ? "busy" : "")) {
      freezer.choose_this_thread();
    }
  };
  Rig rig(options);
  const Lane other = rig.executor.lane("other");
  {
    Canceller canceller(rig.lane, tally);
    EXPECT_TRUE(freezer.freeze(is_fair ? freezes / 8 : freezes, [&](int /*round*/) {
      canceller.go();
      fuel = 0;
      submit_in_every_plain_way(rig, tally);
      const bool passed = runs_a_task(other, 1);
      fuel = 500;
      tally.count(rig.lane.post(Chain{&rig.lane, &tally, &fuel}));
      canceller.go();
      return passed;
    }));
  }
  expect_all_accounted_for(rig, tally, freezer, is_fair);
}

TEST(FrozenSubmitter, ThatWaitsForRoomIsLetInByTheNextAndKeepsItsTurn) {
  Freezer freezer;
  const Rig rig(1, 2);
  Log<int> order;
  fill(rig.lane, rig.gate);
  const BlockedCall first([&] {
    freezer.choose_this_thread();
    must(rig.lane.post(order.task(0), {.wait_for_room = patience}));
  });
  EXPECT_TRUE(freezer.freeze(1, [&](int /*round*/) {
    rig.gate.open();
    rig.lane.drain();
    return rig.lane.run(order.task(1), {.wait_for_room = patience}).wait_for(patience);
  }));
  EXPECT_EQ(order.entries(), (std::vector{0, 1}));
}

TEST(FrozenWorker, OfALaneHoldsUpNoSubmitterAndNoOtherLane) { freeze_a_worker(lane_slots); }

TEST(FrozenWorker, BesideSharedOnesHoldsUpNoSubmitterAndNoOtherLane) { freeze_a_worker(1); }

TEST(FrozenWorker, ThatIsSharedHoldsUpNoSubmitterAndNoOtherLane) { freeze_a_worker(0); }

TEST(FrozenWorker, OfAFairLaneHoldsUpNoSubmitterAndNoOtherLane) {
  freeze_a_worker(lane_slots, true);
}

TEST(FrozenWorker, ThatIsSharedWithAFairLaneHoldsUpNoSubmitterAndNoOtherLane) {
  freeze_a_worker(0, true);
}

}  // namespace
}  // namespace bulkhead::test
