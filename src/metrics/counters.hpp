#pragma once

#include "platform/extremes.hpp"
#include "platform/sync.hpp"

#include <bulkhead/stats.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

// The live forms of what `LaneStats` reports. Any thread may write or read them, with no lock.
namespace bulkhead::detail {

class LiveReasonCounts {
 public:
  /// Returns the count before. It is relaxed: the freeing of the task's slots publishes it.
  std::uint64_t count(Reason reason) noexcept {
    return counts_[static_cast<std::size_t>(reason)].fetch_add(1, relaxed);
  }

  [[nodiscard]] std::uint64_t of(Reason reason) const noexcept {
    return counts_[static_cast<std::size_t>(reason)].load(relaxed);
  }

  /// Returns the total.
  std::uint64_t read(ReasonCounts& into) const noexcept {
    std::uint64_t total = 0;
    for (std::size_t reason = 0; reason < reason_count; ++reason) {
      into.counts[reason] = counts_[reason].load(relaxed);
      total += into.counts[reason];
    }
    return total;
  }

 private:
  std::array<Atomic<std::uint64_t>, reason_count> counts_;
};

class LiveHistogram {
 public:
  void add(Nanos value, unsigned shift) noexcept {
    const std::uint64_t times = std::uint64_t{1} << shift;
    const std::size_t bucket = Histogram::bucket_of(std::chrono::nanoseconds(value));
    raise_to(used_, bucket + 1);
    buckets_[bucket].fetch_add(times, relaxed);
    sum_.fetch_add(static_cast<double>(value) * static_cast<double>(times), relaxed);
  }

  void read(Histogram& into) const {
    into.buckets.resize(used_.load(relaxed));
    std::transform(buckets_.begin(), buckets_.begin() + into.buckets.size(), into.buckets.begin(),
                   [](const auto& bucket) { return bucket.load(relaxed); });
    into.sum = std::chrono::duration<double, std::nano>(sum_.load(relaxed));
  }

 private:
  Atomic<std::size_t> used_;
  Atomic<double> sum_;  // A long queue's waits would overflow 64 bits of nanoseconds in days.
  std::array<Atomic<std::uint64_t>, Histogram::bucket_count> buckets_;
};

/// The highest value of this minute and the one before. Writers may race as a minute begins, which
/// can only lose a value of that moment.
class Peak {
 public:
  void note(std::uint64_t value, Nanos time) noexcept {
    const Nanos period = time / period_length;
    if (Nanos last = period_.load(relaxed);
        last < period && period_.compare_exchange(last, period, relaxed)) {
      const std::uint64_t ended = current_.exchange(0, relaxed);
      previous_.store(period == last + 1 ? ended : 0, relaxed);
    }
    raise_to(current_, value);
  }

  /// The highest value of the minute that `time` is in.
  [[nodiscard]] std::uint64_t current(Nanos time) const noexcept {
    return time / period_length <= period_.load(relaxed) ? latest() : 0;
  }
  /// The highest value of the last minute in which any was noted.
  [[nodiscard]] std::uint64_t latest() const noexcept { return current_.load(relaxed); }

  [[nodiscard]] std::uint64_t read(Nanos time) const noexcept {
    const Nanos age = time / period_length - period_.load(relaxed);
    return std::max(age <= 1 ? latest() : 0, age <= 0 ? previous_.load(relaxed) : 0);
  }

  void clear() noexcept {
    current_.store(0, relaxed);
    previous_.store(0, relaxed);
  }

 private:
  static constexpr Nanos period_length = 60 * second;

  Atomic<Nanos> period_;
  Atomic<std::uint64_t> current_;
  Atomic<std::uint64_t> previous_;
};

/// How fast a lane has been ending tasks. Writers may race: it is only an estimate.
class DrainRate {
 public:
  /// The lane had ended `released` tasks in all at `time`. `longest` bounds the time for one task,
  /// so that an idle spell does not count.
  void note(Nanos time, std::uint64_t released, Nanos longest) noexcept {
    const auto freed = static_cast<std::int64_t>(released - released_.load(relaxed));
    if (freed > 0) {
      const Nanos sample = std::clamp((time - noted_.load(relaxed)) / freed, Nanos{1}, longest);
      const Nanos mean = per_task();
      per_task_.store(mean == 0 ? sample : mean + (sample - mean) / memory, relaxed);
      released_.store(released, relaxed);
      noted_.store(time, relaxed);
    }
  }

  void note_activity(Nanos time) noexcept { active_.store(time, relaxed); }

  /// Zero until something has been freed.
  [[nodiscard]] Nanos per_task() const noexcept { return per_task_.load(relaxed); }
  [[nodiscard]] Nanos last_activity() const noexcept {
    return std::max(noted_.load(relaxed), active_.load(relaxed));
  }

 private:
  static constexpr Nanos memory = 8;  // Samples: enough to even out workers that end together.

  Atomic<Nanos> per_task_;
  Atomic<Nanos> noted_;
  Atomic<Nanos> active_;
  Atomic<std::uint64_t> released_;
};

}  // namespace bulkhead::detail
