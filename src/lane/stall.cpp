#include "lane/stall.hpp"

#include "lane/frame.hpp"
#include "queue/label.hpp"
#include "results/promise.hpp"

#include <algorithm>
#include <mutex>
#include <optional>

namespace bulkhead::detail {

// Plays a lane's queue forward, under its lock. Every task ends in time, except that a blocked
// waiter keeps its slots and its thread until what it waits for has had its turn.
class Stall::Forecast {
 public:
  explicit Forecast(LaneCore& lane) noexcept : lane_(lane) {}

  // Even if no waiter ever returned.
  bool any_task_can_run(int weight) noexcept {
    for_each([](Stall& stall) { stall.blocked_ = true; });
    count_means();
    return threads_ > 0 && slots_ >= std::max(lane_.heaviest.load(), weight);
  }

  // It needs `lock_room_too`.
  bool is_hopeless(const Stall& own, Section& section) noexcept {
    // One that has room, or has had it, only lacks a CPU. No more comes while the section lasts.
    // A timed wait for room ends by itself, so a future can outwait it. Another such wait is in
    // vain.
    for_each([&](Stall& stall) {
      stall.blocked_ = stall.target_ == nullptr && !stall.room_.turn->try_door() &&
                       (!stall.room_.is_timed || own.target_ == nullptr);
    });
    section.pull_all();
    walk([&](Task& entry, bool is_pending) {
      for_each([&](Stall& stall) {
        if (ends_wait(entry, is_pending, stall)) {
          set_blocked(stall, stall.target_ != nullptr || stall.blocked_);
        }
      });
      return true;
    });
    for_each([&](Stall& stall) { set_blocked(stall, stall.blocked_); });
    count_means();

    bool stuck = false;
    walk([&](Task& entry, bool is_pending) {
      if (!is_pending || Label::of(entry).weight() <= slots_) {
        give_turn(entry, is_pending);
      } else {
        const Watched* watched = Watched::from(&entry);
        const bool expires = watched != nullptr && watched->start_by != never;
        stuck = !expires || ends_wait(entry, is_pending, own);
      }
      return own.blocked_ && !stuck;
    });
    if (!own.blocked_ || own.target_ != nullptr || stuck || own.weight() > slots_) {
      return own.blocked_;
    }
    if (own.room_.turn->weight_in_front() > slots_) {  // That one waits for this one's slots.
      own.room_.turn->try_alone();
    }
    return false;
  }

 private:
  template <class Action>
  void for_each(Action action) noexcept {
    for (Stall* stall = lane_.stalls; stall != nullptr; stall = stall->next_) {
      action(*stall);
    }
  }

  // Calls `action(entry, is_pending)` on the unstarted entries, oldest first, until it says false.
  template <class Action>
  void walk(Action action) noexcept {
    for (const bool is_pending : {false, true}) {
      TaskList& list = is_pending ? lane_.backlog.waiting() : lane_.backlog.ready();
      for (Task* entry = list.front(); entry != nullptr; entry = entry->next) {
        if (!action(*entry, is_pending)) {
          return;
        }
      }
    }
  }

  static bool ends_wait(Task& entry, bool is_pending, const Stall& stall) noexcept {
    if (stall.target_ == nullptr) {
      return is_pending;
    }
    return stall.target_ == users_task(entry);
  }

  // Those who wait for this waiter's own task share its fate.
  void set_blocked(Stall& stall, bool blocked) noexcept {
    stall.blocked_ = blocked;
    for_each([&](Stall& other) {
      if (other.blocked_ != blocked && other.target_ != nullptr &&
          other.target_ == stall.worker_.running) {
        set_blocked(other, blocked);
      }
    });
  }

  void give_turn(Task& entry, bool is_pending) noexcept {
    const Watched* watched = Watched::from(&entry);
    const bool can_end = threads_ > 0 || (watched != nullptr && watched->is_permit);
    for_each([&](Stall& stall) {
      // Room comes when the entry gets its slots, whether or not it can then run.
      if (stall.blocked_ && (can_end || stall.target_ == nullptr) &&
          ends_wait(entry, is_pending, stall)) {
        set_blocked(stall, false);
        count_means();
      }
    });
    if (!can_end) {
      lost_slots_ += Label::of(entry).weight();
      slots_ -= Label::of(entry).weight();
    }
  }

  void count_means() noexcept {
    slots_ = static_cast<int>(lane_.queue.terms().slots) - lost_slots_;
    threads_ = lane_.threads_on_duty() + (lane_.spec.borrows ? lane_.host.shared_workers : 0);
    for_each([&](Stall& stall) {
      // A spare that has gone off duty was not counted.
      threads_ -= stall.blocked_ && stall.worker_.index < lane_.threads_on_duty() ? 1 : 0;
      slots_ -= stall.blocked_ && is_first_of_its_task(stall) ? stall.worker_.leader().held : 0;
    });
  }

  // The helpers of a weighted task may wait too, and its slots count once.
  static bool is_first_of_its_task(const Stall& stall) noexcept {
    const Worker& leader = stall.worker_.leader();
    for (const Stall* other = stall.next_; leader.held > 1 && other != nullptr;
         other = other->next_) {
      if (other->blocked_ && &other->worker_.leader() == &leader) {
        return false;
      }
    }
    return true;
  }

  LaneCore& lane_;
  int slots_ = 0;
  int threads_ = 0;
  int lost_slots_ = 0;  // To tasks that no thread will run.
};

Stall::Stall(Worker& worker, const LaneCore* lane, FutureState& awaited) noexcept
    : lane_(*worker.lane.load(relaxed)), worker_(worker), target_(&awaited) {
  enter(lane);
}

Stall::Stall(Worker& worker, const LaneCore* lane, Room room) noexcept
    : lane_(*worker.lane.load(relaxed)), worker_(worker), room_(room) {
  enter(lane);
}

void Stall::enter(const LaneCore* lane) noexcept {
  if (lane == &lane_) {
    lane_.mutex.lock();
    next_ = std::exchange(lane_.stalls, this);
    Forecast forecast(lane_);
    if (forecast.any_task_can_run(weight())) {
      lane_.mutex.unlock();
    } else {
      Aftermath aftermath(lane_);
      const auto room_lock = lock_room_too(lane_);
      Section section(aftermath, std::adopt_lock);
      hopeless_ = forecast.is_hopeless(*this, section);
      if (hopeless_) {
        unlist();
      }
    }
    listed_ = !hopeless_;
  }
  worker_.waiting.store(true, relaxed);
}

Stall::~Stall() {
  worker_.waiting.store(false, relaxed);
  if (listed_) {
    const std::lock_guard lock(lane_.mutex);
    unlist();
  }
}

void Stall::unlist() noexcept {
  Stall** link = &lane_.stalls;
  while (*link != this) {
    link = &(*link)->next_;
  }
  *link = next_;
}

// If any of the lane's workers waits for room. It may let go of the lane's lock meanwhile.
std::unique_lock<Mutex> Stall::lock_room_too(LaneCore& lane) noexcept {
  std::unique_lock room_lock(lane.room.mutex, std::defer_lock);
  for (const Stall* stall = lane.stalls; stall != nullptr; stall = stall->next_) {
    if (stall->target_ == nullptr) {
      lane.mutex.unlock();
      std::lock(lane.mutex, room_lock);
      break;
    }
  }
  return room_lock;
}

void Stall::end_hopeless_waits(LaneCore& lane) noexcept {
  Aftermath aftermath(lane);
  lane.mutex.lock();
  const auto room_lock = lock_room_too(lane);
  Section section(aftermath, std::adopt_lock);
  for (const Stall* stall = lane.stalls; stall != nullptr; stall = stall->next_) {
    if (stall->target_ != nullptr && Forecast(lane).is_hopeless(*stall, section)) {
      section.drop_pending_if([&](Task& entry) { return users_task(entry) == stall->target_; },
                              Reason::would_deadlock);
    }
  }
}

bool wait_for(FutureState& state, Origin origin, Duration patience) noexcept {
  if (is_ready(state)) {
    return true;
  }
  finish_deferred_grants();
  std::optional<Stall> stall;
  if (Worker* worker = Frame::worker_of(origin.executor)) {
    stall.emplace(*worker, nullptr, state);  // It ends by itself, so its lane does not matter.
  }
  return wait_until(state, after(now(), patience.count()));
}

void wait(FutureState& state, Origin origin) {
  if (is_ready(state)) {
    return;
  }
  finish_deferred_grants();
  Worker* worker = Frame::worker_of(origin.executor);
  if (worker == nullptr) {
    wait_until(state, never);
    return;
  }
  const Stall stall(*worker, origin.lane, state);
  if (stall.hopeless()) {
    throw Error(origin.lane->verdict(Reason::would_deadlock));
  }
  wait_until(state, never);
}

}  // namespace bulkhead::detail
