#pragma once

#include "platform/clock.hpp"
#include "platform/sync.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// Decides for `target_wait` whether a lane's queue stands, and who would wait too long in it.
///
/// A task's wait is predicted as the tasks ahead of it times the recent gap between starts. The
/// queue stands once that has been above the target for 100 ms on end, and until the queue is empty
/// and has not been too long for 100 ms. CoDel has the same test, but drops at the head, after the
/// caller has waited. Any thread may call anything, with no lock. Races only blur the estimate.
class WaitTarget {
 public:
  /// `never` turns it off.
  void set_target(Nanos target) noexcept;
  [[nodiscard]] bool is_on() const noexcept { return target_.load(relaxed) != never; }

  void note_start(Nanos waited, Nanos time) noexcept;
  /// For each submitter, who has found that many tasks waiting in the lane.
  void note_arrival(std::int64_t waiting, Nanos time) noexcept;

  /// Zero if a task may queue behind `ahead` others. Otherwise, how long until it may.
  [[nodiscard]] Nanos excess(std::int64_t ahead, Nanos time) const noexcept;

 private:
  // Sums over the gaps between the starts of waiting tasks, in which older gaps count for less.
  struct Gaps {
    double length;
    double count;
  };

  [[nodiscard]] Gaps gaps_with(Nanos gap) const noexcept;
  [[nodiscard]] Nanos stalled_for(Nanos time) const noexcept;
  [[nodiscard]] double mean_gap(Nanos time) const noexcept;
  [[nodiscard]] Nanos over_target(std::int64_t ahead, Nanos time) const noexcept;
  void note_too_long(Nanos since) noexcept;

  Atomic<Nanos> target_{never};

  // Written by those who start tasks.
  Atomic<Nanos> last_start_;
  Atomic<double> gap_length_;
  Atomic<double> gap_count_;

  // Written mostly by submitters.
  Atomic<Nanos> empty_at_;
  Atomic<Nanos> too_long_since_{never};
  Atomic<Nanos> too_long_at_;
  Atomic<bool> stands_;
};

}  // namespace bulkhead::detail
