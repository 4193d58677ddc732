#pragma once

#include "platform/sync.hpp"
#include "waiting/parker.hpp"
#include "waiting/patience.hpp"

#include <mutex>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {

/// The line of submitters that wait for room in a lane. Only the first tries the door.
class WaitingRoom {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_.load() == nullptr; }

  /// After anything that may have made room, or closed the lane. It takes no lock.
  void notify() noexcept { door_.notify(); }

  /// A place in the line, for its lifetime.
  class Turn {
   public:
    Turn(WaitingRoom& room, const std::stop_token& stop) noexcept
        : room_(room), on_stop_(stop, Rouse{this}) {
      const std::lock_guard lock(room_.mutex_);
      ahead_ = std::exchange(room_.last_, this);
      if (ahead_ != nullptr) {
        ahead_->behind_ = this;
      } else {
        room_.first_.store(this);
      }
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    ~Turn() {
      const std::lock_guard lock(room_.mutex_);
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

    /// True once it is first and `worth_trying()`. False if it is stopped or `until` comes first.
    template <class WorthTrying>
    bool wait(Nanos until, WorthTrying worth_trying) noexcept {
      return wait_on(seat_, until, [&] { return room_.first_.load() == this; }) &&
             wait_on(room_.door_, until, worth_trying);
    }

   private:
    struct Rouse {
      Turn* turn;
      void operator()() const noexcept {
        turn->stopped_.store(true);
        turn->seat_.notify_all();
        turn->room_.door_.notify_all();
      }
    };

    template <class Condition>
    bool wait_on(Parker& parker, Nanos until, Condition condition) noexcept {
      const auto ready = [&] { return stopped_.load() || condition(); };
      return spin_then_sleep(callers_patience, until, ready, [&] { parker.wait(until, ready); }) &&
             !stopped_.load();
    }

    WaitingRoom& room_;
    Turn* ahead_ = nullptr;
    Turn* behind_ = nullptr;
    Parker seat_;
    Atomic<bool> stopped_;
    std::stop_callback<Rouse> on_stop_;
  };

 private:
  Parker door_;
  Atomic<Turn*> first_;
  Turn* last_ = nullptr;
  Mutex mutex_;
};

}  // namespace bulkhead::detail
