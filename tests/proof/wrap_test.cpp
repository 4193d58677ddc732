// Every counter, started just below its wrap.

#include "lane/ledger.hpp"
#include "queue/backlog.hpp"
#include "queue/label.hpp"
#include "queue/lane_queue.hpp"
#include "waiting/parker.hpp"

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <limits>
#include <random>
#include <vector>

#include "support/threads.hpp"

namespace bulkhead::detail {

// An explicit instantiation may name a private member, so the library needs no hook for this.
template <auto Tasks, auto Granted, auto Returned>
struct ExposeLedger {
  friend void move_on(Ledger& ledger, std::uint64_t weight) {
    (ledger.*Tasks).fetch_add(weight);
    (ledger.*Granted).fetch_add(weight);
    (ledger.*Returned).fetch_add(2 * weight);
  }
};
template struct ExposeLedger<&Ledger::tasks_, &Ledger::granted_, &Ledger::returned_>;
/// As if tasks and permits of that weight each had come and gone.
void move_on(Ledger& ledger, std::uint64_t weight);

template <auto Epoch>
struct ExposeParker {
  friend void move_on(Parker& parker, std::uint32_t wakes) { (parker.*Epoch).fetch_add(wakes); }
};
template struct ExposeParker<&Parker::epoch_>;
/// As if other sleepers had been woken so many times.
void move_on(Parker& parker, std::uint32_t wakes);

namespace {

constexpr std::uint64_t top = std::numeric_limits<std::uint64_t>::max();
// Positions wrap at 2^62 and sums at 2^64. Nothing should happen at 2^32 or 2^63.
constexpr std::array<std::uint64_t, 4> wraps{top >> 32, top >> 2, top >> 1, top};
constexpr TaskOps no_operations{};

Terms terms_of(int slots, int places) {
  Terms terms;
  terms.slots = slots;
  terms.places = places;
  return terms;
}

Reason find(LaneQueue& queue, Place& place, int weight = 1) {
  return queue.find_place(place, weight, true, [] { return false; });
}

// One thread's seeded use of a queue and its backlog, and all that it sees.
class Replay {
 public:
  explicit Replay(std::uint64_t origin) : queue_(terms_of(3, 4), 7, origin) {}

  std::vector<std::int64_t> play(unsigned seed) {
    std::minstd_rand random(seed);
    for (int step = 0; step < 120; ++step) {
      if (const auto choice = random() % 8; choice < 4) {
        submit(1 + static_cast<int>(random() % 3));
      } else {
        choice < 7 ? end_one_and_take() : drop_oldest_pending();
      }
      const LaneQueue::Reading reading = queue_.read();
      for (const std::uint64_t count :
           {reading.accepted, reading.released, reading.pending, queue_.accepted_weight()}) {
        seen_.push_back(static_cast<std::int64_t>(count));
      }
      seen_.insert(seen_.end(), {reading.held, queue_.load()});
    }
    return seen_;
  }

 private:
  void submit(int weight) {
    Task& task = tasks_.emplace_back(no_operations);
    Label(weight).attach_to(task);
    Place place{};
    const bool accepted =
        find(queue_, place, weight) == Reason::none && queue_.publish(place, weight, &task);
    seen_.push_back(accepted ? 1 : 0);
  }

  void end_one_and_take() {
    const int weight = std::exchange(running_, 0);
    Entry entry;
    bool contended = false;
    if (queue_.free_and_take(weight, entry, contended) == LaneQueue::Step::needs_lock) {
      backlog_.open();
      backlog_.free(weight);
      while (backlog_.grant() != nullptr) {
      }
      if (!backlog_.ready().empty()) {
        entry.weight = Label::of(backlog_.unlink(backlog_.ready(), nullptr)).weight();
      }
      backlog_.close();
    }
    running_ = entry.weight;
    seen_.push_back(running_);
  }

  void drop_oldest_pending() {
    backlog_.open();
    while (backlog_.pull() != nullptr) {
    }
    if (!backlog_.waiting().empty()) {
      backlog_.free(Label::of(backlog_.unlink(backlog_.waiting(), nullptr)).weight());
    }
    backlog_.close();
  }

  LaneQueue queue_;
  Backlog backlog_{queue_};
  std::deque<Task> tasks_;
  std::vector<std::int64_t> seen_;
  int running_ = 0;
};

TEST(Wrap, AQueueAndItsBacklogActTheSameFromAnyOrigin) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    const std::vector<std::int64_t> from_zero = Replay(0).play(seed);
    ASSERT_GT(from_zero.end()[-6], 20) << "too few tasks were accepted to cross a wrap";
    for (const std::uint64_t wrap : wraps) {
      ASSERT_EQ(Replay(wrap - seed % 20).play(seed), from_zero) << seed << " below " << wrap;
    }
  }
}

void pass_through(LaneQueue& queue, Task& task) {
  Place place{};
  Entry entry;
  bool contended = false;
  ASSERT_EQ(find(queue, place), Reason::none);
  ASSERT_TRUE(queue.publish(place, 1, &task));
  ASSERT_EQ(queue.free_and_take(0, entry, contended), LaneQueue::Step::took);
  ASSERT_TRUE(queue.free(entry.weight));
}

// The same record comes round each time, so only the sum tells one lap from another.
TEST(Wrap, ASubmitterThatStoodStillForAnyNumberOfLapsCannotPublish) {
  for (const std::uint64_t wrap : wraps) {
    LaneQueue queue(terms_of(1, 0), 1, wrap - 100);
    Task task(no_operations);
    pass_through(queue, task);
    pass_through(queue, task);
    Place stale{};
    ASSERT_EQ(find(queue, stale), Reason::none);
    for (int passed = 0; passed < 1 << 17; ++passed) {
      pass_through(queue, task);
      ASSERT_FALSE(queue.publish(stale, 1, &task));
    }
  }
}

TEST(Wrap, TheLedgerCountsPermitsAcrossIt) {
  for (const std::uint64_t wrap : wraps) {
    Ledger ledger;
    move_on(ledger, wrap - 2);
    const std::uint64_t before = ledger.settled();
    ledger.settle_tasks(7);
    ledger.settle_grant(5);
    EXPECT_EQ(ledger.settled() - before, 12U);
    EXPECT_EQ(ledger.held_by_permits(), 5);
    EXPECT_FALSE(ledger.return_permit(6));
    EXPECT_EQ(ledger.held_by_permits(), -1);
    ledger.settle_grant(4);
    EXPECT_EQ(ledger.close(), 3);
    EXPECT_TRUE(ledger.return_permit(3));
    EXPECT_EQ(ledger.held_by_permits(), 0);
  }
}

TEST(Wrap, ASleeperIsWokenAsTheEpochWraps) {
  Parker parker;
  move_on(parker, std::numeric_limits<std::uint32_t>::max() - 1);
  for (int wake = 0; wake < 3; ++wake) {
    const test::BlockedCall sleeper([&] { parker.wait(never, [] { return false; }); });
    parker.notify();
    ASSERT_TRUE(test::eventually([&] { return sleeper.returned(); }));
  }
}

// It has read the epoch and is not yet in the kernel. Only an exact number of turns would fool it.
TEST(Wrap, ASleeperThatStoodStillForMoreThanATurnOfTheEpochStaysUp) {
  Parker parker;
  const Nanos give_up = now() + std::chrono::nanoseconds(test::patience).count();
  parker.wait(give_up, [&] {
    for (int quarter = 0; quarter < 4; ++quarter) {
      move_on(parker, 1U << 30);
    }
    parker.notify();
    return false;
  });
  EXPECT_LT(now(), give_up);
  EXPECT_FALSE(parker.look().covered());
}

TEST(Wrap, ALabelGivesTheAgeAcrossTheTurnOfItsTicks) {
  constexpr Nanos tick = 128;
  constexpr Nanos turn = tick << 40;
  for (const Nanos submitted : {turn - millisecond, turn - 1, turn, turn + 1, 3 * turn - tick}) {
    const Label label(1, 0, submitted);
    EXPECT_TRUE(label.timed());
    for (const Nanos age : {Nanos{0}, 2 * millisecond, 3600 * second, turn - 2 * second}) {
      EXPECT_LE(std::abs(label.age(submitted + age) - age), 2 * tick) << submitted << " + " << age;
    }
  }
}

}  // namespace
}  // namespace bulkhead::detail
