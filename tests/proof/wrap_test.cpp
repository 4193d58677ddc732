// Every counter, started just below its wrap.

#include "lane/quiescence.hpp"
#include "locked/locked_queue.hpp"
#include "queue/lane_queue.hpp"
#include "queue/task_header.hpp"
#include "waiting/event_count.hpp"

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
struct ExposeQuiescence {
  friend void move_on(Quiescence& counter, std::uint64_t weight) {
    (counter.*Tasks).fetch_add(weight);
    (counter.*Granted).fetch_add(weight);
    (counter.*Returned).fetch_add(2 * weight);
  }
};
template struct ExposeQuiescence<&Quiescence::tasks_, &Quiescence::granted_,
                                 &Quiescence::returned_>;
/// As if tasks and permits of that weight each had come and gone.
void move_on(Quiescence& counter, std::uint64_t weight);

template <auto Word>
struct ExposeEventCount {
  friend void move_on(EventCount& event, std::uint32_t epochs) {
    (event.*Word).fetch_add(4 * epochs);
  }
};
template struct ExposeEventCount<&EventCount::word_>;
/// As if so many epochs had passed.
void move_on(EventCount& event, std::uint32_t epochs);

template <auto Hint>
struct ExposeRing {
  friend void set_tail_hint(Ring& ring, std::size_t index) { (ring.*Hint).store(index); }
};
template struct ExposeRing<&Ring::tail_hint_>;
/// As a submitter does that was preempted just after it published.
void set_tail_hint(Ring& ring, std::size_t index);

namespace {

constexpr std::uint64_t top = std::numeric_limits<std::uint64_t>::max();
// Positions wrap at 2^63 and sums at 2^64. Nothing should happen at 2^32 or 2^62.
constexpr std::array<std::uint64_t, 4> wraps{top >> 32, top >> 2, top >> 1, top};
constexpr TaskOps no_operations{};

LaneLimits limits_of(int slots, int places) {
  LaneLimits limits;
  limits.slots = slots;
  limits.places = places;
  return limits;
}

Reason find(LaneQueue& queue, Place& place, int weight = 1) {
  return queue.find_place(place, weight, true, [](LaneLimits) { return false; });
}

// One thread's seeded use of a queue and its side list, and all that it sees.
class Replay {
 public:
  explicit Replay(std::uint64_t origin) : queue_(limits_of(3, 4), 7, origin) {}

  std::vector<std::int64_t> play(unsigned seed) {
    std::minstd_rand random(seed);
    for (int step = 0; step < 120; ++step) {
      if (const auto choice = random() % 8; choice < 4) {
        submit(1 + static_cast<int>(random() % 3));
      } else {
        choice < 7 ? end_one_and_take() : drop_heaviest_pending();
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
    TaskHeader(weight).attach_to(task);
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
      TaskList ended;
      locked_.begin(ended);
      locked_.free(weight);
      locked_.take(entry);
      locked_.end();
    }
    running_ = entry.weight;
    seen_.push_back(running_);
  }

  void drop_heaviest_pending() {
    TaskList ended;
    locked_.begin(ended);
    seen_.push_back(static_cast<std::int64_t>(locked_.drop_heavier_than(2, Reason::reset)));
    locked_.end();
  }

  LaneQueue queue_;
  Clock clock_;
  LaneMetrics metrics_{queue_, clock_, 3};
  ByteBudget bytes_;
  OverloadControl overload_;
  LockedQueue locked_{queue_, metrics_, bytes_, overload_, clock_};
  std::deque<Task> tasks_;
  std::vector<std::int64_t> seen_;
  int running_ = 0;
};

TEST(Wrap, AQueueAndItsSideListActTheSameFromAnyOrigin) {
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
    LaneQueue queue(limits_of(1, 0), 1, wrap - 100);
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

TEST(Wrap, AStaleTailHintIsRepairedFromAnyOrigin) {
  for (const std::uint64_t wrap : wraps) {
    Ring ring(1000, wrap - 500);
    Task task(no_operations);
    for (std::size_t length = 1; length < 1000; ++length) {
      ASSERT_TRUE(ring.publish(ring.find_tail(), 1, &task));
      const std::size_t tail = (wrap - 500 + length) % ring.size();
      set_tail_hint(ring, (wrap - 500) % ring.size());
      ASSERT_EQ(ring.find_tail().index, tail);
      Place place{};
      ASSERT_TRUE(length < 8 || ring.find_tail_at_once(place));
    }
  }
}

TEST(Wrap, QuiescenceCountsPermitsAcrossIt) {
  for (const std::uint64_t wrap : wraps) {
    EventCount settled;
    Quiescence counter(settled);
    move_on(counter, wrap - 2);
    const std::uint64_t before = counter.settled();
    counter.settle_tasks(7);
    counter.settle_grant(5);
    EXPECT_EQ(counter.settled() - before, 12U);
    EXPECT_EQ(counter.held_by_permits(), 5);
    EXPECT_FALSE(counter.return_permit(6));
    EXPECT_EQ(counter.held_by_permits(), -1);
    counter.settle_grant(4);
    EXPECT_EQ(counter.close(), 3);
    EXPECT_TRUE(counter.return_permit(3));
    EXPECT_EQ(counter.held_by_permits(), 0);
  }
}

TEST(Wrap, ASleeperIsWokenAsTheEpochWraps) {
  EventCount event;
  move_on(event, (1U << 30) - 4);
  for (int wake = 0; wake < 3; ++wake) {
    const test::BlockedCall sleeper([&] { event.wait(never, [] { return false; }); });
    event.notify();
    ASSERT_TRUE(test::eventually([&] { return sleeper.returned(); }));
  }
}

// It has read the epoch and is not yet in the kernel. Only an exact number of turns would fool it.
TEST(Wrap, ASleeperThatStoodStillForMoreThanATurnOfTheEpochStaysUp) {
  EventCount event;
  const Nanos give_up = now() + std::chrono::nanoseconds(test::patience).count();
  event.wait(give_up, [&] {
    for (int quarter = 0; quarter < 4; ++quarter) {
      move_on(event, 1U << 28);
    }
    event.notify();
    return false;
  });
  EXPECT_LT(now(), give_up);
}

TEST(Wrap, AHeaderGivesTheAgeAcrossTheTurnOfItsTicks) {
  constexpr Nanos tick = 128;
  constexpr Nanos turn = tick << 40;
  for (const Nanos submitted : {turn - millisecond, turn - 1, turn, turn + 1, 3 * turn - tick}) {
    const TaskHeader header(1, 0, submitted);
    EXPECT_TRUE(header.timed());
    for (const Nanos age : {Nanos{0}, 2 * millisecond, 3600 * second, turn - 2 * second}) {
      EXPECT_LE(std::abs(header.age(submitted + age) - age), 2 * tick) << submitted << " + " << age;
    }
  }
}

}  // namespace
}  // namespace bulkhead::detail
