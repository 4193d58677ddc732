#pragma once

#include "platform/extremes.hpp"
#include "platform/sync.hpp"
#include "time/timer_wheel.hpp"
#include "waiting/parker.hpp"

#include <memory>

namespace bulkhead::detail {

/// One thread that rings alarms. Each lane keeps its own timers and has just one alarm here, so a
/// storm of timers in one lane is no traffic for the others, and most timers never get this far.
class Timekeeper {
 public:
  class Alarm : Timer {
   public:
    Alarm() = default;
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    [[nodiscard]] bool rings_by(Nanos time) const noexcept { return due_.load() <= time; }

   protected:
    ~Alarm() = default;

   private:
    friend class Timekeeper;

    /// Does a short stretch of work and says when to ring next. It must not block or run user code.
    virtual Nanos ring(Nanos time) noexcept = 0;

    Atomic<Nanos> due_{never};
    Atomic<bool> in_transit_;
    Alarm* next_stray_ = nullptr;
  };

  Timekeeper();
  Timekeeper(const Timekeeper&) = delete;
  Timekeeper& operator=(const Timekeeper&) = delete;
  ~Timekeeper();

  /// Makes `alarm` ring by `due`, and see what the caller did before. It takes no lock.
  void arm(Alarm& alarm, Nanos due) noexcept {
    if (lower_to(alarm.due_, due)) {
      send(alarm);
    }
  }

  /// The thread's body. It returns after `stop`.
  void run() noexcept;
  void stop() noexcept;

 private:
  struct Inbox;

  void send(Alarm& alarm) noexcept;
  void receive() noexcept;
  void file(Alarm& alarm) noexcept;

  std::unique_ptr<Inbox> inbox_;
  Atomic<int> unread_;
  Atomic<Alarm*> strays_;  // Alarms that the inbox had no memory for.
  Atomic<bool> stopping_;
  Parker parker_;
  TimerWheel wheel_;
};

}  // namespace bulkhead::detail
