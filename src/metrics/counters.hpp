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

/// A high-water mark over two periods. Only a reader starts a new period, so every reader sees
/// every peak since its last reading, unless other readers have started two periods since.
class Peak {
 public:
  void note(std::uint64_t value) noexcept { raise_to(current_, value); }
  [[nodiscard]] std::uint64_t current() const noexcept { return current_.load(relaxed); }

  // For one reader at a time.
  [[nodiscard]] std::uint64_t read() const noexcept { return std::max(previous_, current()); }
  void start_period() noexcept { previous_ = current_.exchange(0, relaxed); }

 private:
  Atomic<std::uint64_t> current_;
  std::uint64_t previous_ = 0;
};

/// How fast a lane has been freeing slots. Writers may race: it is only an estimate.
class DrainRate {
 public:
  /// The lane had freed `released` in all at `time`. `longest` bounds the time for one slot, so
  /// that an idle spell does not count.
  void note(Nanos time, std::uint64_t released, Nanos longest) noexcept {
    const auto freed = static_cast<std::int64_t>(released - released_.load(relaxed));
    if (freed > 0) {
      const Nanos sample = std::clamp((time - noted_.load(relaxed)) / freed, Nanos{1}, longest);
      const Nanos mean = per_slot();
      per_slot_.store(mean == 0 ? sample : mean + (sample - mean) / memory, relaxed);
      released_.store(released, relaxed);
      noted_.store(time, relaxed);
    }
  }

  void note_activity(Nanos time) noexcept { active_.store(time, relaxed); }

  /// Zero until something has been freed.
  [[nodiscard]] Nanos per_slot() const noexcept { return per_slot_.load(relaxed); }
  [[nodiscard]] Nanos last_activity() const noexcept {
    return std::max(noted_.load(relaxed), active_.load(relaxed));
  }

 private:
  static constexpr Nanos memory = 8;  // Samples: enough to even out workers that end together.

  Atomic<Nanos> per_slot_;
  Atomic<Nanos> noted_;
  Atomic<Nanos> active_;
  Atomic<std::uint64_t> released_;
};

/// There is no count of completed tasks, because the queue's released weight gives it for free:
/// ended = released - surplus, and completed = ended - failed - dropped. Whoever ends a task adds
/// to these first and frees its weight last, so a reader never sees too many completed.
struct Counters {
  void note_end(int weight) noexcept {
    if (weight > 1) {
      surplus.fetch_add(weight - 1);
    }
  }

  alignas(cache_line) LiveReasonCounts refused;
  alignas(cache_line) Atomic<std::uint64_t> surplus;
  Atomic<std::int64_t> overrunning;
  Atomic<std::uint64_t> parks;
  Atomic<std::uint64_t> wakeups;
  Peak peak_active;
  Peak peak_pending;
  DrainRate drain_rate;
  LiveReasonCounts failed;
  LiveReasonCounts dropped;
  LiveHistogram queue_wait;
  LiveHistogram run_time;
};

}  // namespace bulkhead::detail
