#pragma once

#include "platform/sync.hpp"
#include "waiting/parker.hpp"
#include "waiting/patience.hpp"

#include <bulkhead/outcome.hpp>

#include <mutex>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {

/// The line of submitters that wait for room in a lane. Only the first watches the door.
///
/// Whoever holds the lock lets in all that fit, in order, on their behalf. If each had to come in
/// by itself, a newcomer would queue behind threads that only lack a CPU, and from then on every
/// task would cost a context switch.
class WaitingRoom {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_.load() == nullptr; }

  /// After anything that may have made room, or closed the lane. It takes no lock.
  void notify() noexcept { door_.notify(); }

  /// One submitter's wait. Any answer but `queue_full` ends it.
  class Turn {
   public:
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    /// From any thread: lets in those that fit, this one last if it has yet to join. Says whether
    /// its wait is over.
    bool try_door() noexcept {
      const std::lock_guard lock(room_.mutex_);
      return try_door_locked();
    }

    /// False if its wait is over without that. Otherwise the caller must `wait`.
    bool join() noexcept {
      const std::lock_guard lock(room_.mutex_);
      if (try_door_locked()) {
        return false;
      }
      ahead_ = std::exchange(room_.last_, this);
      if (ahead_ != nullptr) {
        ahead_->behind_ = this;
      } else {
        room_.first_.store(this);
      }
      return true;
    }

    /// Until it has an answer, is stopped or `until` comes. Then it is out of the line.
    template <class WorthTrying>
    void wait(Nanos until, WorthTrying worth_trying) noexcept {
      while (wait_on(seat_, until, [&] { return room_.first_.load() == this; }) &&
             wait_on(room_.door_, until, worth_trying) && !try_door()) {
      }
      // If it was let in while at the door, it may have hidden a wake-up from the next.
      room_.door_.notify();
      const std::lock_guard lock(room_.mutex_);
      if (!std::exchange(is_over_, true)) {
        step_out();
      }
    }

    [[nodiscard]] Reason answer() const noexcept { return answer_; }

   protected:
    Turn(WaitingRoom& room, const std::stop_token& stop) noexcept
        : room_(room), on_stop_(stop, Rouse{this}) {}
    ~Turn() = default;

   private:
    struct Rouse {
      Turn* turn;
      void operator()() const noexcept {
        turn->roused_.store(true);
        turn->seat_.notify_all();
        turn->room_.door_.notify_all();
      }
    };

    /// Tries to publish its task. It is called on any thread, under the lock.
    virtual Reason ask() noexcept = 0;

    bool is_answered() noexcept {
      answer_ = ask();
      is_over_ = answer_ != Reason::queue_full;
      return is_over_;
    }

    bool try_door_locked() noexcept {
      while (Turn* first = room_.first_.load()) {
        if (!first->is_answered()) {
          return is_over_;
        }
        Rouse{first}();
        first->step_out();
      }
      return is_over_ || is_answered();
    }

    void step_out() noexcept {
      (behind_ != nullptr ? behind_->ahead_ : room_.last_) = ahead_;
      if (ahead_ != nullptr) {
        ahead_->behind_ = behind_;
        return;
      }
      room_.first_.store(behind_);
      if (behind_ != nullptr) {
        behind_->seat_.notify();
      }
    }

    template <class Condition>
    bool wait_on(Parker& parker, Nanos until, Condition condition) noexcept {
      const auto ready = [&] { return roused_.load() || condition(); };
      return spin_then_sleep(callers_patience, until, ready, [&] { parker.wait(until, ready); }) &&
             !roused_.load();
    }

    WaitingRoom& room_;
    // Under the lock.
    Turn* ahead_ = nullptr;
    Turn* behind_ = nullptr;
    Reason answer_ = Reason::queue_full;
    bool is_over_ = false;

    Parker seat_;
    Atomic<bool> roused_;  // By its stop token or its answer.
    std::stop_callback<Rouse> on_stop_;
  };

 private:
  Parker door_;
  Atomic<Turn*> first_;
  Turn* last_ = nullptr;
  Mutex mutex_;
};

}  // namespace bulkhead::detail
