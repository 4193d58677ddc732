#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/outcome.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead {

/// One count for each `Reason`.
struct ReasonCounts {
  std::array<std::uint64_t, reason_count> counts{};

  std::uint64_t operator[](Reason reason) const { return counts[static_cast<std::size_t>(reason)]; }
  std::uint64_t& operator[](Reason reason) { return counts[static_cast<std::size_t>(reason)]; }
};

/// Durations from 1 µs to 9 minutes, in 8 buckets for each doubling.
///
/// Every task is timed at low rates. At high ones a random 1 in n is timed and counted n times, so
/// counts and sums are unbiased estimates.
struct BULKHEAD_API Histogram {
  static constexpr std::size_t buckets_per_doubling = 8;
  /// The first bucket holds all below 1 µs, and the last all that no other does.
  static constexpr std::size_t bucket_count = 29 * buckets_per_doubling + 2;

  /// It may stop short of `bucket_count`, so that an idle lane costs nothing to read. The rest are
  /// 0.
  std::vector<std::uint64_t> buckets{};
  std::chrono::duration<double> sum{};

  static std::size_t bucket_of(std::chrono::nanoseconds value) noexcept;
  /// Exclusive. It is 2^k µs for bucket 8k, and `nanoseconds::max()` for the last.
  static std::chrono::nanoseconds upper_bound(std::size_t bucket) noexcept;

  void add(std::chrono::nanoseconds value);
  Histogram& operator+=(const Histogram& other);
  [[nodiscard]] std::uint64_t count() const noexcept;
  /// `q` is from 0 to 1. Gives zero for an empty histogram.
  [[nodiscard]] std::chrono::nanoseconds quantile(double q) const noexcept;
};

/// A lane's counters. Permits count as tasks. Under load the fields are read one after another;
/// at rest, `accepted == completed + failed + dropped + active + pending`.
struct LaneStats {
  std::string name{};

  std::uint64_t accepted = 0;
  std::uint64_t refused = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t active = 0;   ///< Tasks that hold slots, whether or not they have started.
  std::uint64_t pending = 0;  ///< Tasks that wait for slots.

  ReasonCounts refused_by{};
  ReasonCounts failed_by{};
  ReasonCounts dropped_by{};

  int max_concurrency = 0;
  int queue_capacity = 0;
  int workers = 0;  ///< Its own, without spares.
  int slots_in_use = 0;
  std::chrono::nanoseconds max_wait{};  ///< The lane's default, or zero if it has none.
  bool paused = false;
  bool closed = false;
  bool cpu_hint_skipped = false;  ///< This kernel cannot give the lane's workers their own slices.

  /// The highest values in the last minute or two.
  std::uint64_t peak_active = 0;
  std::uint64_t peak_pending = 0;

  Histogram queue_wait{};  ///< From acceptance to start.
  Histogram run_time{};
  std::chrono::duration<double> busy_time{};      ///< Spent in its tasks, summed over threads.
  std::chrono::duration<double> borrowed_time{};  ///< What shared workers spent on it.

  /// Zero if there is no such task. A callback counts as running. For a task that was not timed, a
  /// lower bound.
  std::chrono::nanoseconds oldest_waiting{};
  std::chrono::nanoseconds oldest_running{};
  std::uint64_t overrunning = 0;  ///< Tasks past their timeout whose bodies still run.

  std::uint64_t parks = 0;    ///< Times that one of its own workers went to sleep.
  std::uint64_t wakeups = 0;  ///< Times that one was woken for work.

  /// The part of its recent keyed submissions, from 0 to 1, that its heaviest key made.
  double hottest_key_share = 0;

  bool fair = false;
  /// The slots that it gives out now: `max_concurrency`, unless it finds its own limit.
  int limit = 0;
  int min_concurrency = 0;                 ///< Zero if it does not find its own limit.
  std::chrono::nanoseconds target_wait{};  ///< Zero if it has none.
  std::uint64_t max_bytes = 0;             ///< Zero if it has none.
  std::uint64_t bytes_in_use = 0;
  std::uint64_t delayed = 0;     ///< The pending tasks whose `delay` has yet to pass.
  std::uint64_t unreported = 0;  ///< Tasks that have ended, and whose callbacks wait or run.
  int borrowed_workers = 0;      ///< The shared workers that it has now.
};

struct Stats {
  std::string name{};  ///< The executor's. No two live executors have the same.
  std::vector<LaneStats> lanes{};
  std::uint64_t bad_routes = 0;  ///< Refusals that reached no lane.
  std::size_t partitions = 0;    ///< The first this many lanes are partitions.
  int shared_workers = 0;
  std::chrono::nanoseconds uptime{};  ///< The time that the counters cover.
  /// How long every shared worker has been in its current task or callback, at least. Zero if one
  /// is idle.
  std::chrono::nanoseconds shared_workers_held{};
};

/// One of a lane's heaviest keys.
struct HotKey {
  std::string key{};        ///< Its first 64 bytes.
  std::uint64_t count = 0;  ///< Estimated recent submissions, refused ones included.
  double share = 0;         ///< Of the lane's recent keyed submissions, from 0 to 1.
};

/// What one key has in a fair lane. A key is known only while it has tasks there.
struct KeyStats {
  std::string key{};
  std::uint64_t active = 0;
  std::uint64_t pending = 0;
  std::uint64_t refused = 0;  ///< Since it last had no task in the lane.
};

/// A task or callback that a thread is running.
struct RunningTask {
  std::string lane{};
  /// Its first 64 bytes. It is known in a fair lane, and in any other while the lane times every
  /// task.
  std::string key{};
  std::string label{};
  std::chrono::nanoseconds age{};  ///< For a task that was not timed, a lower bound.
  int thread_id = 0;               ///< The kernel's, as `gettid` and debuggers give it.
  bool in_callback = false;
};

/// The counters of every executor that has not ended, from its construction on: `reset()` does
/// not lower them. Thread-safe, and never blocks a task.
BULKHEAD_API std::vector<Stats> all_stats();

}  // namespace bulkhead
