#pragma once

#include "platform/index_set.hpp"
#include "platform/sync.hpp"
#include "time/timer_wheel.hpp"
#include "waiting/parker.hpp"

#include <cstddef>
#include <vector>

namespace bulkhead::detail {

/// One thread that rings alarms. Each lane keeps its own timers and has one alarm for them here, so
/// a storm of timers in one lane is no traffic for the others, and most timers never get this far.
class Timekeeper {
 public:
  /// All are made before the timekeeper runs.
  class Alarm : Timer {
   public:
    explicit Alarm(Timekeeper& keeper) noexcept;
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    [[nodiscard]] bool rings_by(Nanos time) const noexcept { return promised_.load() <= time; }
    [[nodiscard]] bool is_armed() const noexcept { return promised_.load() != never; }

    /// Makes it ring by `due`, and see what the caller did before. Callers rely only on the
    /// timekeeper's own promise, so one that is frozen half way holds up no other's timer.
    void arm(Nanos due) noexcept {
      if (!rings_by(due)) {
        ask(due);
      }
    }

   protected:
    ~Alarm() = default;

   private:
    friend class Timekeeper;

    /// Does a short stretch of work and says when to ring next. It must not block or run user code.
    virtual Nanos ring(Nanos time) noexcept = 0;
    void ask(Nanos due) noexcept;

    Timekeeper& keeper_;
    std::size_t index_;
    Atomic<Nanos> promised_{never};  // Written by the timekeeper.
    Atomic<Nanos> wanted_{never};    // Lowered by callers, and taken by the timekeeper.
  };

  explicit Timekeeper(std::size_t most_alarms);

  /// The thread's body. It returns after `stop`.
  void run() noexcept;
  void stop() noexcept;

 private:
  void receive() noexcept;
  void promise(Alarm& alarm, Nanos due) noexcept;

  std::vector<Alarm*> alarms_;
  IndexSet asked_;
  Atomic<bool> stopping_;
  Parker parker_;
  TimerWheel wheel_;
};

}  // namespace bulkhead::detail
