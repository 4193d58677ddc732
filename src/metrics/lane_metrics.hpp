#pragma once

#include "metrics/arrivals.hpp"
#include "metrics/counters.hpp"
#include "metrics/hot_keys.hpp"
#include "metrics/sampler.hpp"
#include "queue/lane_queue.hpp"
#include "queue/task_header.hpp"

#include <bulkhead/key.hpp>
#include <bulkhead/stats.hpp>

#include <cstdint>
#include <vector>

namespace bulkhead::detail {

/// A lane's counters. A task passes `submitted`, `started` and `ended`, or else `refused`. Any
/// thread may call anything, with no lock.
///
/// An untimed task of weight 1 that goes well writes none of them, because the queue counts it for
/// free: its position gives `accepted`, and its released weight gives the tasks that have ended.
class LaneMetrics {
 public:
  LaneMetrics(const LaneQueue& queue, const Clock& clock, int most_slots);

  // Submitting.

  /// One in 2^shift of the lane's tasks is to be timed.
  [[nodiscard]] unsigned sample_shift() const noexcept { return sample_shift_.load(relaxed); }
  /// Gives the header of a task that was chosen for timing. `key` may be null.
  TaskHeader submitted(int weight, unsigned shift, const Key* key) noexcept;
  /// Before the entry is published at `tail`.
  void note_place(const Place& tail, TaskHeader header) noexcept { arrivals_.note(tail, header); }
  /// Counts a key towards `hot_keys`, once in 2^shift calls.
  void sample_key(const Key& key, unsigned shift) noexcept;
  /// `key` is null if there is none, or if it has been sampled already.
  void refused(Reason reason, const Key* key) noexcept;

  // Running.

  /// For a timed task or permit. Gives the time.
  Nanos started(TaskHeader header) noexcept;
  /// For a timed task whose body has returned. Gives the time.
  Nanos finished_body(TaskHeader header, Nanos start) noexcept;
  /// For any task that ran, or a permit that was held. It comes before the slots are freed, so that
  /// a reader never sees too many completed.
  [[gnu::always_inline]] void ended(int weight, Reason reason) noexcept {
    if (reason != Reason::none) {
      failed_.count(reason);
    }
    count_weight(weight);
  }
  /// As `ended`, for a task that never started.
  void dropped(int weight, Reason reason) noexcept {
    dropped_.count(reason);
    count_weight(weight);
  }
  /// Before a permit's slots are freed.
  [[gnu::always_inline]] void releasing_permit() noexcept {
    if (sample_shift() == 0 || is_release_sampled()) {
      measure_release();
    } else if (peak_active_.latest() < queue_.limits().slots) {
      note_peaks();
    }
  }

  /// A task has passed its timeout and still runs. With `frees_slots`, its slots are about to be
  /// freed.
  void began_overrun(int weight, bool frees_slots) noexcept;
  void ended_overrun(int weight, bool freed_slots) noexcept;

  /// Before that much is released for which no task has ended.
  void write_off(std::uint64_t weight) noexcept {
    if (weight > 0) {
      surplus_.fetch_add(weight);
    }
  }

  /// Call it just before slots are freed, which is when the lane is at its fullest.
  void note_peaks() noexcept;

  // Workers.

  void parked() noexcept { parks_.fetch_add(1, relaxed); }
  void woken() noexcept { wakeups_.fetch_add(1, relaxed); }
  void borrowed(Nanos time) noexcept { borrowed_.fetch_add(time, relaxed); }
  void skipped_cpu_hint() noexcept { cpu_hint_skipped_.store(true, relaxed); }

  /// The shift that suits the lane's rate of tasks.
  unsigned shift_for_rate(Nanos time) noexcept;
  [[nodiscard]] bool is_shift_stale(Nanos time) const noexcept { return sampler_.is_due(time); }
  void set_sample_shift(unsigned shift) noexcept {
    if (sample_shift() != shift) {  // Submitters read this cache line.
      sample_shift_.store(static_cast<std::uint8_t>(shift), relaxed);
    }
  }

  // Reading.

  struct Occupancy {
    LaneQueue::Reading queue;
    std::uint64_t ended;
    std::uint64_t active;
    std::int64_t slots;
  };
  /// Exact at rest, and within the lane's limits under load. Delayed tasks count as pending.
  [[nodiscard]] Occupancy occupancy() const noexcept;
  [[nodiscard]] std::int64_t overrunning() const noexcept { return overrunning_.load(); }
  /// The refusals that more slots could have avoided.
  [[nodiscard]] std::uint64_t refused_for_room() const noexcept {
    return refused_.of(Reason::queue_full) + refused_.of(Reason::no_slot) +
           refused_.of(Reason::key_full) + refused_.of(Reason::overloaded);
  }
  /// How long until that many more tasks have ended, going by the recent rate, or by how long the
  /// lane has been stuck if that is longer.
  [[nodiscard]] Nanos time_to_free(std::int64_t tasks, Nanos time) const noexcept;
  /// A rough guess at how long a new task would wait for a slot, to compare lanes by.
  [[nodiscard]] Nanos expected_wait(Nanos time) const noexcept;
  [[nodiscard]] std::vector<HotKey> hot_keys() { return hot_keys_.read(clock_.now()); }
  /// Fills in the counters, occupancy and histograms. `oldest_waiting` covers only the ring.
  void read(LaneStats& stats, Nanos time) const;
  [[gnu::always_inline]] void prefetch() const noexcept {
    for (const void* line :
         std::initializer_list<const void*>{this, &refused_, &hot_keys_, &surplus_, &peak_active_,
                                            &failed_, &dropped_, &queue_wait_, &run_time_}) {
      __builtin_prefetch(line);
    }
  }
  /// Forgets the peaks, and times every task again.
  void restart() noexcept;

 private:
  void count_weight(int weight) noexcept {
    if (weight > 1) {
      surplus_.fetch_add(weight - 1);
    }
  }
  /// Never too many, though it may be far too few while a fair lane writes off.
  [[nodiscard]] std::uint64_t ended_tasks() const noexcept {
    const std::uint64_t released = queue_.progress().released;
    return released - surplus_.load();
  }
  bool is_release_sampled() noexcept;
  void measure_release() noexcept;

  // Seldom written.
  Atomic<std::uint8_t> sample_shift_;
  Atomic<bool> cpu_hint_skipped_;
  const int most_slots_;
  const LaneQueue& queue_;
  const Clock& clock_;
  Arrivals arrivals_;

  // Written by submitters.
  alignas(cache_line) LiveReasonCounts refused_;
  HotKeys hot_keys_;

  // Written by those who end tasks.
  alignas(cache_line) Atomic<std::uint64_t> surplus_;  // Released weight, less ended tasks.
  Atomic<std::int64_t> overrunning_;
  Atomic<Nanos> borrowed_;
  LaneSampler sampler_;
  Atomic<std::uint64_t> parks_;
  Atomic<std::uint64_t> wakeups_;
  Peak peak_active_;
  Peak peak_pending_;
  DrainRate drain_rate_;
  LiveReasonCounts failed_;
  LiveReasonCounts dropped_;
  LiveHistogram queue_wait_;
  LiveHistogram run_time_;
};

}  // namespace bulkhead::detail
