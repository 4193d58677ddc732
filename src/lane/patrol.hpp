#pragma once

#include "platform/sync.hpp"
#include "time/timekeeper.hpp"

#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

class LaneCore;

/// Lets one worker run a lane's stream of tiny tasks while the others stay asleep.
///
/// Any task may block, so a worker that leaves tasks behind it has to wake another. That costs
/// more than hundreds of tiny tasks. So once a lane has shown that its tasks are tiny and many, its
/// workers mark the parker as `patrolled` and wake nobody. The timekeeper looks in at intervals,
/// and if the lane has slowed down it takes the mark and the trust away.
///
/// A sleeping worker with a timer was rejected: that is a context switch for each lane and look,
/// where the timekeeper sees to all lanes in one.
class Patrol final : Timekeeper::Alarm {
 public:
  /// Tasks that follow each other this closely gain nothing from a second worker. It is about a
  /// cache line's round trip, which is what each task costs workers that contend.
  static constexpr Nanos flat_out_gap = 200;

  static constexpr bool is_flat_out(std::int64_t tasks, Nanos elapsed) noexcept {
    return elapsed <= tasks * flat_out_gap;
  }

  Patrol(Timekeeper& timekeeper, LaneCore& lane) noexcept : Alarm(timekeeper), lane_(lane) {}

  // For the lane's workers. They may race, which only misjudges the lane for a while.

  [[nodiscard]] bool is_trusted(Nanos time) const noexcept {
    return time < trusted_until_.load(relaxed);
  }
  /// For a worker that has just seen the lane go flat out without it.
  void trust(Nanos time) noexcept { begin_trial(true, time); }
  /// A worker has run `tasks` in a row, from `start` until `end`.
  void note_batch(std::size_t tasks, Nanos start, Nanos end) noexcept;

  /// After marking the parker. Either a look is still to come and will see the mark, or this asks
  /// for one.
  void keep_going() noexcept {
    if (!is_armed()) [[unlikely]] {
      start();
    }
  }

 private:
  void start() noexcept;
  Nanos ring(Nanos time) noexcept override;
  void begin_trial(bool trusted, Nanos time) noexcept;

  LaneCore& lane_;
  Atomic<Nanos> trusted_until_;
  Atomic<Nanos> delays_;  // Of the slow batches in this trial.
  // Where and when the lane last began to prove itself.
  Atomic<std::uint64_t> trial_head_;
  Atomic<Nanos> trial_start_;

  // The timekeeper's last look.
  alignas(cache_line) std::uint64_t seen_head_ = 0;
  std::uint64_t seen_changes_ = 0;
  Nanos seen_at_ = 0;
  int idle_looks_ = 0;
};

}  // namespace bulkhead::detail
