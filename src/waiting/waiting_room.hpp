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

    // These need the room's lock, and may be called from any thread.

    /// Lets in those that fit, this one last if it has yet to join. Says whether its wait is over.
    bool try_door() noexcept {
      while (Turn* first = room_.first_.load()) {
        if (!first->try_alone()) {
          return is_over_;
        }
      }
      return try_alone();
    }

    /// The same, past any who are ahead of it.
    bool try_alone() noexcept {
      if (!is_over_) {
        answer_ = ask();
        if (answer_ != Reason::queue_full) {
          Rouse{this}();
          end();
        }
      }
      return is_over_;
    }

    /// Of the first in the line, or 0.
    [[nodiscard]] int weight_in_front() const noexcept {
      const Turn* first = room_.first_.load();
      return first != nullptr ? first->weight_ : 0;
    }

    // These are for its own thread, and take the lock.

    /// Joins the line, if it has yet to. False if its wait is over.
    bool join() noexcept {
      const std::lock_guard lock(room_.mutex);
      if (!try_door() && !std::exchange(is_in_line_, true)) {
        ahead_ = std::exchange(room_.last_, this);
        if (ahead_ != nullptr) {
          ahead_->behind_ = this;
        } else {
          room_.first_.store(this);
        }
      }
      return !is_over_;
    }

    /// True once it has an answer or is stopped. False if `until` comes first.
    template <class WorthTrying>
    bool wait(Nanos until, WorthTrying worth_trying) noexcept {
      while (wait_on(seat_, until, [&] { return room_.first_.load() == this; }) &&
             wait_on(room_.door_, until, worth_trying) && join()) {
      }
      // If it was let in while at the door, it may have hidden a wake-up from the next.
      room_.door_.notify();
      return roused_.load();
    }

    /// It must be the last call. Gives its answer.
    Reason leave() noexcept {
      const std::lock_guard lock(room_.mutex);
      end();
      return answer_;
    }

    [[nodiscard]] int weight() const noexcept { return weight_; }

   protected:
    Turn(WaitingRoom& room, int weight, const std::stop_token& stop) noexcept
        : room_(room), weight_(weight), on_stop_(stop, Rouse{this}) {}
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

    void end() noexcept {
      is_over_ = true;
      if (!std::exchange(is_in_line_, false)) {
        return;
      }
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
    int weight_;
    // Under the lock.
    Turn* ahead_ = nullptr;
    Turn* behind_ = nullptr;
    Reason answer_ = Reason::queue_full;
    bool is_in_line_ = false;
    bool is_over_ = false;

    Parker seat_;
    Atomic<bool> roused_;  // By its stop token or its answer.
    std::stop_callback<Rouse> on_stop_;
  };

  /// A submitter may be frozen with it, so never wait for it while holding the lane's.
  Mutex mutex;

 private:
  Parker door_;
  Atomic<Turn*> first_;
  Turn* last_ = nullptr;
};

}  // namespace bulkhead::detail
