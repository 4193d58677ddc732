// The classes of `src/waiting` alone. A lost wake-up leaves every thread asleep, which is a fault.

#include "scenarios/scenario.hpp"
#include "waiting/event_count.hpp"
#include "waiting/idle_set.hpp"
#include "waiting/room_waiters.hpp"

#include <array>
#include <deque>

namespace bulkhead::model {
namespace {

// A number that only grows, and that threads wait for.
class Level {
 public:
  void raise() {
    value_.fetch_add(1);
    changed_.notify();
  }
  void wait_for(int least) {
    const auto ready = [&] { return value_.load() >= least; };
    while (!ready()) {
      changed_.wait(detail::never, ready);
    }
  }

 private:
  detail::Atomic<int> value_;
  detail::EventCount changed_;
};

SCENARIO(event_count_loses_no_wake_up) {
  Level level;
  const Actor early([&] { level.wait_for(1); });
  const Actor late([&] { level.wait_for(2); });
  const Actor other([&] { level.raise(); });
  yield();
  level.raise();
}

// The frozen one may have changed the word, and not yet made its system call.
SCENARIO(event_count_outlasts_a_frozen_notifier) {
  Level level;
  const Actor waiter([&] { level.wait_for(1); });
  const Actor frozen([&] {
    freeze_within(6);
    level.raise();
  });
  yield();
  level.raise();
  waiter.join();
  thaw();
}

// Workers, and jobs that each block the worker that takes them until `release`.
class Pool {
 public:
  explicit Pool(std::size_t workers) : idle_(workers) {
    for (std::size_t index = 0; index < workers; ++index) {
      workers_.emplace_back([this, index] { work(index); });
    }
  }
  ~Pool() {
    release();
    stopping_.store(true);
    idle_.wake_all();
  }

  void add_job(bool trusts_for_ever = true) {
    jobs_.fetch_add(1);
    wake(trusts_for_ever);
  }
  void wait_for_start(int job) const { started_.at(job).wait(); }
  void release() { released_.raise(); }
  /// The next worker to get up stands still, as if it had no CPU, until `thaw`.
  void starve_a_worker() { starves_ = true; }

 private:
  void wake(bool trusts_for_ever) {
    if (idle_.exceeds_threshold()) {
      idle_.wake_one(trusts_for_ever);
    }
  }

  bool take_job() {
    for (int jobs = jobs_.load(); jobs > 0;) {
      if (jobs_.compare_exchange(jobs, jobs - 1)) {
        return true;
      }
    }
    return false;
  }

  void wait_for_work(std::size_t index) {
    const auto ready = [this] { return jobs_.load() > 0 || stopping_.load(); };
    const bool searches = choose(2) == 1;
    if (searches) {
      idle_.begin_search(index, detail::now(), true);
    }
    if (!searches || !ready()) {
      idle_.park(index, detail::now(), detail::never, ready);
    }
    if (std::exchange(starves_, false)) {
      freeze_within(1);
    }
    idle_.leave(index, true);
  }

  void work(std::size_t index) {
    while (!stopping_.load()) {
      if (!take_job()) {
        wait_for_work(index);
        continue;
      }
      if (jobs_.load() > 0) {
        wake(true);
      }
      started_.at(taken_++).raise();
      released_.wait();
    }
  }

  detail::IdleSet idle_;
  detail::Atomic<int> jobs_;
  detail::Atomic<bool> stopping_;
  bool starves_ = false;
  int taken_ = 0;
  std::array<Signal, 3> started_;
  Signal released_;
  std::deque<Actor> workers_;
};

SCENARIO(idle_set_loses_no_wake_up) {
  Pool pool(2);
  const Actor other([&] { pool.add_job(); });
  pool.add_job();
  pool.wait_for_start(1);
}

// A waker may mark its wake-up long after the worker has got up, worked and parked again. By then
// a second waker may be frozen in that later sleep, and a third must not trust the mark.
SCENARIO(idle_set_ignores_a_late_mark) {
  Pool pool(1);
  pool.release();
  const Actor late([&] { pool.add_job(); });
  pool.wait_for_start(0);
  const Actor frozen([&] {
    freeze_within(10);
    pool.add_job();
  });
  yield();
  pool.add_job();
  pool.wait_for_start(1);
  thaw();
}

SCENARIO(idle_set_outlasts_a_frozen_waker) {
  Pool pool(2);
  const Actor frozen([&] {
    freeze_within(12);
    pool.add_job();
  });
  yield();
  pool.add_job();
  pool.wait_for_start(0);
  thaw();
  pool.wait_for_start(1);
}

// A worker that was woken, and has not come, is trusted only for a time.
SCENARIO(idle_set_stops_trusting_a_starved_worker) {
  Pool pool(2);
  wait_until_idle();
  pool.starve_a_worker();
  pool.add_job(false);
  wait_until_idle();
  advance_clock(detail::millisecond);
  pool.add_job(false);
  pool.wait_for_start(0);
  thaw();
}

// Places that blocked submitters wait for.
class Room {
 public:
  void add_place() {
    places_.fetch_add(1);
    waiters_.notify();
  }
  void take_place() {
    Taker taker(*this);
    taker.wait(detail::never, [this] { return places_.load() > 0; });
    taker.leave();
    require(taker.has_place, "it gave up");
  }

 private:
  struct Taker final : detail::RoomWaiters::Waiter {
    explicit Taker(Room& in_room) : Waiter(in_room.waiters_, 1, {}), room(in_room) {}

    Attempt try_publish() noexcept override {
      if (room.places_.load() == 0) {
        return Attempt::no_room;
      }
      room.places_.fetch_sub(1);
      has_place = true;
      return Attempt::answered;
    }

    Room& room;
    bool has_place = false;
  };

  detail::Atomic<int> places_;
  detail::RoomWaiters waiters_;
};

SCENARIO(room_waiters_pass_on_their_turn) {
  Room room;
  const Actor first([&] { room.take_place(); });
  wait_until_idle();
  const Actor second([&] { room.take_place(); });
  yield();
  room.add_place();
  first.join();
  room.add_place();
}

}  // namespace
}  // namespace bulkhead::model
