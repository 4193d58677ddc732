#pragma once

#include "platform/sync.hpp"
#include "waiting/event_count.hpp"
#include "waiting/spin_policy.hpp"

#include <cassert>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {

/// The submitters that are blocked in `wait_for_room` on one lane, in order. Only the first watches
/// the lane for room.
///
/// Whoever holds this list's lock publishes the tasks of all waiters that fit, on their behalf. If
/// each had to publish its own, a newcomer would queue behind threads that only lack a CPU, and
/// from then on every task would cost a context switch.
class RoomWaiters {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_.load() == nullptr; }

  /// After anything that may have made room, or closed the lane. It takes no lock.
  [[gnu::always_inline]] void notify() noexcept { room_changed_.notify(); }

  /// For the deadlock detector. A submitter may be frozen with the lock, so it never waits for it.
  std::unique_lock<Mutex> try_lock() noexcept { return {mutex_, std::try_to_lock}; }

  /// One submitter's wait.
  class Waiter {
   public:
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;

    // For its own thread.

    /// Returns when it has an answer, is interrupted or `until` has come. `sees_room()` takes no
    /// lock.
    template <class SeesRoom>
    void wait(Nanos until, SeesRoom sees_room) noexcept {
      while (try_or_join() &&
             wait_on(became_first_, until, [&] { return list_.first_.load() == this; }) &&
             wait_on(list_.room_changed_, until, sees_room) && now() < until) {
      }
    }

    /// Admits the waiters that fit, and then this one. False if its wait is over.
    bool try_or_join() noexcept {
      const std::lock_guard lock(list_.mutex_);
      Attempt last = Attempt::answered;
      for (Waiter* next = list_.first_.load(); next != nullptr && last != Attempt::no_room;) {
        last = std::exchange(next, next->behind_)->attempt();
      }
      if (is_over_ || (!is_listed_ && last != Attempt::no_room && try_out_of_turn())) {
        return false;
      }
      if (!std::exchange(is_listed_, true)) {
        ahead_ = std::exchange(list_.last_, this);
        if (ahead_ != nullptr) {
          ahead_->behind_ = this;
        } else {
          list_.first_.store(this);
        }
      }
      return true;
    }

    /// It must be the last call.
    void leave() noexcept {
      const std::lock_guard lock(list_.mutex_);
      end();
    }

    // For any thread.

    [[nodiscard]] int weight() const noexcept { return weight_; }

    void interrupt() noexcept {
      interrupted_.store(true);
      became_first_.notify();
      list_.room_changed_.notify();
    }

    // These need the list's lock.

    [[nodiscard]] bool is_over() const noexcept { return is_over_; }

    /// The weight of the first waiter, or 0.
    [[nodiscard]] int weight_in_front() const noexcept {
      const Waiter* first = list_.first_.load();
      return first != nullptr ? first->weight_ : 0;
    }

    /// Tries to publish its task, past any waiters ahead of it. Says whether its wait is over.
    bool try_out_of_turn() noexcept { return is_over_ || attempt() == Attempt::answered; }

   protected:
    enum class Attempt : std::uint8_t { answered, no_room, others_may_pass };

    Waiter(RoomWaiters& list, int weight, const std::stop_token& stop) noexcept
        : list_(list), weight_(weight), on_stop_(stop, Interrupt{this}) {}
    ~Waiter() { assert(!is_listed_); }

   private:
    struct Interrupt {
      Waiter* waiter;
      void operator()() const noexcept { waiter->interrupt(); }
    };

    /// It is called on any thread, under the list's lock.
    virtual Attempt try_publish() noexcept = 0;

    Attempt attempt() noexcept {
      const Attempt outcome = try_publish();
      if (outcome == Attempt::answered) {
        interrupt();
        end();
      }
      return outcome;
    }

    void end() noexcept {
      is_over_ = true;
      if (!std::exchange(is_listed_, false)) {
        return;
      }
      (behind_ != nullptr ? behind_->ahead_ : list_.last_) = ahead_;
      if (ahead_ != nullptr) {
        ahead_->behind_ = behind_;
        return;
      }
      list_.first_.store(behind_);
      if (behind_ != nullptr) {
        behind_->became_first_.notify();
      }
    }

    template <class Condition>
    bool wait_on(EventCount& event, Nanos until, Condition condition) noexcept {
      const auto ready = [&] { return interrupted_.load() || condition(); };
      return spin_then_sleep(until, ready, [&] { event.wait(until, ready); }) &&
             !interrupted_.load();
    }

    RoomWaiters& list_;
    int weight_;
    // Under the list's lock.
    Waiter* ahead_ = nullptr;
    Waiter* behind_ = nullptr;
    bool is_listed_ = false;
    bool is_over_ = false;

    EventCount became_first_;
    Atomic<bool> interrupted_;
    std::stop_callback<Interrupt> on_stop_;
  };

 private:
  EventCount room_changed_;
  Atomic<Waiter*> first_;
  Waiter* last_ = nullptr;
  Mutex mutex_;
};

}  // namespace bulkhead::detail
