#pragma once

#include "platform/sync.hpp"
#include "queue/task_header.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// Chooses, from a rate of tasks, that 1 in 2^shift shall be timed: all below `LowRate` a second,
/// and otherwise enough for `SampleRate` a second. It chooses again after `Period` samples. Writers
/// may race, which only mistimes a change.
///
/// Timing costs several tiny tasks. The submitter tosses the coin, at odds that were fixed before
/// the toss, and a timed task counts 2^shift times. So whatever is chosen here, there is no bias.
template <std::uint64_t LowRate, std::uint64_t SampleRate, int Period>
class Sampler {
 public:
  explicit Sampler(Nanos start) noexcept : start_(start) {}

  void note_sample() noexcept { samples_.store(samples_.load(relaxed) + 1, relaxed); }

  [[nodiscard]] bool is_due(Nanos time) const noexcept {
    return samples_.load(relaxed) >= Period || time - start_.load(relaxed) >= longest_period;
  }

  /// Gives the shift. `count()` is a running count of tasks.
  template <class Count>
  unsigned update(Nanos time, Count count) noexcept {
    if (is_due(time)) {
      const std::uint64_t tasks = count();
      const auto elapsed = static_cast<double>(std::max<Nanos>(time - start_.load(relaxed), 1));
      const auto ended = static_cast<std::int64_t>(tasks - tasks_at_start_.load(relaxed));
      if (ended < 0) {  // The count was read too low.
        return shift_.load(relaxed);
      }
      shift_.store(shift_for(static_cast<double>(ended) * second / elapsed), relaxed);
      start_.store(time, relaxed);
      tasks_at_start_.store(tasks, relaxed);
      samples_.store(0, relaxed);
    }
    return shift_.load(relaxed);
  }

 private:
  static constexpr Nanos longest_period = 20 * millisecond;

  static unsigned shift_for(double rate) noexcept {
    const double tasks_per_sample =
        std::min(rate / SampleRate, double{1U << TaskHeader::max_shift});
    return rate < LowRate ? 0 : std::bit_width(static_cast<unsigned>(tasks_per_sample) / 2);
  }

  Atomic<Nanos> start_;
  Atomic<std::uint64_t> tasks_at_start_;
  Atomic<int> samples_;
  Atomic<unsigned> shift_;
};

/// For a lane. Many busy ones may share a CPU, and a scrape still has thousands of samples.
using LaneSampler = Sampler<30'000, 1500, 256>;
/// For a shared worker, whose lanes may each have a low rate and together fill its time.
using SharedSampler = Sampler<250'000, 25'000, 4096>;

}  // namespace bulkhead::detail
