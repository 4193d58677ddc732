#pragma once

#include "platform/clock.hpp"
#include "queue/label.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// Chooses, from one worker's rate of tasks, that 1 in 2^shift shall be timed.
///
/// Timing costs several tiny tasks. The submitter tosses the coin, at odds that were fixed before
/// the toss, and a timed task counts 2^shift times. So whatever is chosen here, there is no bias.
class Sampler {
 public:
  /// After a timed task. `tasks` is how many the worker has run in all.
  unsigned after_sample(Nanos time, Nanos run_time, std::uint64_t tasks) noexcept {
    ++samples_;
    update(time, tasks);
    return run_time >= worth_timing ? 0 : shift_;
  }

  /// Says whether it has started a new period.
  bool update(Nanos time, std::uint64_t tasks) noexcept {
    if (samples_ < samples_per_period && time - start_ < longest_period) {
      return false;
    }
    const auto elapsed = static_cast<std::uint64_t>(std::max<Nanos>(time - start_, 1));
    const std::uint64_t tasks_per_sample = (tasks - tasks_at_start_) * sample_gap / elapsed;
    shift_ = std::min<unsigned>(std::bit_width(tasks_per_sample / 2), Label::max_shift);
    start_ = time;
    tasks_at_start_ = tasks;
    samples_ = 0;
    return true;
  }

  [[nodiscard]] unsigned shift() const noexcept { return shift_; }

 private:
  // Below some 30,000 tasks a second on one worker, every task is timed.
  static constexpr Nanos sample_gap = 64 * microsecond;
  // Timing adds under 1% to a task this long.
  static constexpr Nanos worth_timing = 20 * microsecond;
  static constexpr int samples_per_period = 1024;
  static constexpr Nanos longest_period = 20 * millisecond;

  Nanos start_ = now();
  std::uint64_t tasks_at_start_ = 0;
  int samples_ = 0;
  unsigned shift_ = 0;
};

}  // namespace bulkhead::detail
