#include "metrics/lane_metrics.hpp"

#include "memory/thread_context.hpp"

#include <algorithm>
#include <chrono>

namespace bulkhead::detail {
namespace {

bool one_in(unsigned shift) noexcept {
  ThreadContext* context = ThreadContext::find();
  return context != nullptr && context->one_in(shift);
}

}  // namespace

LaneMetrics::LaneMetrics(const LaneQueue& queue, const Clock& clock, int most_slots)
    : most_slots_(most_slots),
      queue_(queue),
      clock_(clock),
      arrivals_(queue.ring()),
      sampler_(clock.now()) {}

TaskHeader LaneMetrics::submitted(int weight, unsigned shift, const Key* key) noexcept {
  const Nanos time = clock_.now();
  if (key != nullptr) {
    hot_keys_.add(key->text(), shift, time);
  }
  // If the workers are stuck after a fast stream, nobody else would raise the share that is timed.
  if (shift != 0 && time - drain_rate_.last_activity() > 100 * millisecond) {
    set_sample_shift(0);
  }
  return {weight, shift, time};
}

void LaneMetrics::sample_key(const Key& key, unsigned shift) noexcept {
  if (one_in(shift)) {
    hot_keys_.add(key.text(), shift, clock_.now());
  }
}

void LaneMetrics::refused(Reason reason, const Key* key) noexcept {
  // Refusals come in floods while the workers, who set the sampling rate, may be stuck.
  constexpr std::uint64_t counted_exactly = 256;
  constexpr unsigned flood_shift = 6;
  const std::uint64_t earlier = refused_.count(reason);
  if (key != nullptr) {
    sample_key(*key, earlier < counted_exactly ? 0 : flood_shift);
  }
  const std::uint64_t places = queue_.limits().places;
  if (reason == Reason::queue_full && queue_.unreported() == 0 &&
      (peak_pending_.latest() < places || earlier % (1U << flood_shift) == 0)) {
    peak_pending_.note(places, clock_.coarse());
  }
}

Nanos LaneMetrics::started(TaskHeader header) noexcept {
  const Nanos time = clock_.now();
  queue_wait_.add(header.age(time), header.shift());
  drain_rate_.note_activity(time);
  sampler_.note_sample();
  return time;
}

Nanos LaneMetrics::finished_body(TaskHeader header, Nanos start) noexcept {
  // While tasks are sampled, peaks are too, because measuring them reads the submitters' lines.
  constexpr unsigned peak_sample_shift = 2;
  const Nanos end = clock_.now();
  run_time_.add(end - start, header.shift());
  drain_rate_.note(end, ended_tasks() + 1, std::max<Nanos>(end - start, 1));
  if (header.shift() == 0 || one_in(peak_sample_shift)) {
    note_peaks();
  }
  return end;
}

bool LaneMetrics::is_release_sampled() noexcept {
  if (is_shift_stale(clock_.coarse())) {  // No worker reviews a lane that has only permits.
    set_sample_shift(shift_for_rate(clock_.now()));
  }
  return one_in(sample_shift());
}

void LaneMetrics::measure_release() noexcept {
  note_peaks();
  if (queue_.progress().gated) {  // Others wait for the slots.
    const Nanos time = clock_.now();
    drain_rate_.note(time, ended_tasks() + 1,
                     std::max<Nanos>(time - drain_rate_.last_activity(), 1));
  }
}

void LaneMetrics::began_overrun(int weight, bool frees_slots) noexcept {
  overrunning_.fetch_add(1);
  if (frees_slots) {
    note_peaks();
    surplus_.fetch_add(weight);  // All of it, because the task has not ended.
  }
}

void LaneMetrics::ended_overrun(int weight, bool freed_slots) noexcept {
  failed_.count(Reason::timed_out);
  overrunning_.fetch_sub(1);
  if (freed_slots) {
    surplus_.fetch_sub(1);
  } else {
    count_weight(weight);
  }
}

void LaneMetrics::note_peaks() noexcept {
  const Nanos time = clock_.coarse();
  if (queue_.may_hold_more_than(peak_active_.current(time))) {
    const Occupancy present = occupancy();
    peak_active_.note(present.active, time);
    peak_pending_.note(present.queue.pending, time);
  }
}

unsigned LaneMetrics::shift_for_rate(Nanos time) noexcept {
  const unsigned shift = sampler_.update(time, [this] { return ended_tasks(); });
  return clock_.is_manual() ? 0 : shift;  // Random sampling would make its results vary.
}

LaneMetrics::Occupancy LaneMetrics::occupancy() const noexcept {
  LaneQueue::Reading reading = queue_.read();
  const std::int64_t ended = std::clamp<std::int64_t>(lead(reading.released, surplus_.load()), 0,
                                                      static_cast<std::int64_t>(reading.accepted));
  const std::int64_t slots = std::clamp<std::int64_t>(reading.held, 0, most_slots_);
  const std::int64_t active = std::clamp<std::int64_t>(
      lead(reading.accepted, reading.pending) - ended, 0, slots + overrunning());
  const std::uint64_t delayed = queue_.delayed();
  reading.accepted += delayed;
  reading.pending += delayed;
  return {reading, static_cast<std::uint64_t>(ended), static_cast<std::uint64_t>(active), slots};
}

Nanos LaneMetrics::time_to_free(std::int64_t tasks, Nanos time) const noexcept {
  constexpr Nanos longest = 60 * second;
  // With nothing to go by, a wait that is cheap for the caller and no flood for the lane.
  constexpr Nanos unknown = 100 * millisecond;
  const Nanos per_task = drain_rate_.per_task() != 0 ? drain_rate_.per_task() : unknown;
  const Nanos stuck_for = drain_rate_.last_activity() != 0 ? time - drain_rate_.last_activity() : 0;
  return std::clamp(std::max(std::min(per_task, longest) * tasks, stuck_for), microsecond, longest);
}

Nanos LaneMetrics::expected_wait(Nanos time) const noexcept {
  const std::int64_t ahead =
      std::max<std::int64_t>(queue_.load() - queue_.limits().open_slots(), 0);
  // A lane that has never started a task is not stuck in one, but has yet to wake.
  const Nanos stuck_for = drain_rate_.last_activity() != 0 ? time - drain_rate_.last_activity() : 0;
  return (ahead + 1) * std::clamp(std::max(drain_rate_.per_task(), stuck_for), microsecond, second);
}

void LaneMetrics::read(LaneStats& stats, Nanos time) const {
  using std::chrono::nanoseconds;
  const Occupancy present = occupancy();
  stats.refused = refused_.read(stats.refused_by);
  stats.failed = failed_.read(stats.failed_by);
  stats.dropped = dropped_.read(stats.dropped_by);
  stats.completed = present.ended - std::min(present.ended, stats.failed + stats.dropped);
  stats.accepted = present.queue.accepted;
  stats.active = present.active;
  stats.pending = present.queue.pending;
  stats.slots_in_use = static_cast<int>(present.slots);
  stats.cpu_hint_skipped = cpu_hint_skipped_.load(relaxed);
  stats.peak_active = std::max(peak_active_.read(time), stats.active);
  stats.peak_pending = std::max(peak_pending_.read(time), stats.pending);
  queue_wait_.read(stats.queue_wait);
  run_time_.read(stats.run_time);
  stats.borrowed_time = nanoseconds(borrowed_.load(relaxed));
  stats.oldest_waiting = nanoseconds(arrivals_.oldest(queue_.ring(), queue_.progress().head, time));
  stats.overrunning = static_cast<std::uint64_t>(overrunning());
  stats.delayed = queue_.delayed();
  stats.unreported = static_cast<std::uint64_t>(queue_.unreported());
  stats.parks = parks_.load(relaxed);
  stats.wakeups = wakeups_.load(relaxed);
  stats.hottest_key_share = hot_keys_.top_share(time);
}

void LaneMetrics::restart() noexcept {
  peak_active_.clear();
  peak_pending_.clear();
  set_sample_shift(0);
}

}  // namespace bulkhead::detail
