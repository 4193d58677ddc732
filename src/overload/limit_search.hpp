#pragma once

#include "platform/clock.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// Searches for the least concurrency limit that gets full throughput, for `min_concurrency`.
///
/// It measures the throughput of successful tasks at a base limit, then at a probe above or below
/// it, and moves to the probe if that is better. More slots are better only if they raise
/// throughput by a fifth of their own proportion. The step doubles after a move, and otherwise
/// halves and turns round. A probe ends as soon as its result stands out from the measured noise.
///
/// Comparing latency with an unloaded baseline was rejected: the baseline must be probed for or
/// else drifts, and a change in the mix of tasks looks like congestion. This search lowers the
/// limit only while the lane is saturated. It is for one thread at a time.
class LimitSearch {
 public:
  /// The tasks that ended in a stretch of time, by weight.
  struct Round {
    Nanos length = 0;
    std::int64_t ended = 0;
    std::int64_t failed = 0;
    bool is_saturated = false;  ///< Tasks waited for slots, or were refused.
  };
  struct Bounds {
    int least = 1;
    int most = 1;
    int least_step = 1;  ///< A smaller change of the limit may let no more tasks run.
  };

  /// Forgets the measurements, and takes `limit` as the base.
  void restart(int limit) noexcept;
  /// The round must have run at `limit()`.
  void add(const Round& round, const Bounds& bounds) noexcept;

  [[nodiscard]] int limit() const noexcept { return limit_; }
  /// How much weight must end in the next round. Slots that end together bias any round that is not
  /// a multiple of the limit.
  [[nodiscard]] std::int64_t round_size() const noexcept;

 private:
  // The rounds at one limit.
  struct Window {
    double length = 0;
    double ended = 0;
    double succeeded = 0;
    int rounds = 0;
    int saturated_rounds = 0;

    /// Half a task is added, so that none at all has a logarithm.
    [[nodiscard]] double throughput() const noexcept { return (succeeded + 0.5) / length; }
    [[nodiscard]] bool is_saturated() const noexcept { return 4 * saturated_rounds >= 3 * rounds; }
  };

  void note_noise(const Round& round) noexcept;
  [[nodiscard]] double variance(const Window& window) const noexcept;
  [[nodiscard]] bool has_changed() const noexcept;
  [[nodiscard]] double smallest_step() const noexcept;
  void review_base(const Bounds& bounds) noexcept;
  void review_probe(const Bounds& bounds) noexcept;
  void start_probe(const Bounds& bounds) noexcept;
  void move_to(int limit) noexcept;

  int limit_ = 0;
  int base_limit_ = 0;
  Window window_;           // At `limit_`.
  Window base_;             // The last whole one at `base_limit_`.
  double base_length_ = 0;  // How long to stay at the base.
  double step_ = 1;         // A probe is 1 + step times the base, or the base divided by that.
  bool goes_up_ = false;
  int unsettled_ = 0;  // The weight to let pass, because it may have started at another limit.

  double last_pace_ = 0;  // Time for each unit of weight, in the last round.
  double noise_ = 1;      // The squared coefficient of variation of run times.
  int noise_samples_ = 0;
};

}  // namespace bulkhead::detail
