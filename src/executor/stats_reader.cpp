#include "executor/stats_reader.hpp"

#include "queue/label.hpp"

#include <algorithm>
#include <functional>

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

constexpr Nanos peak_period = 60 * second;

template <class Counts>
void subtract(Counts& from, const Counts& baseline) noexcept {
  std::ranges::transform(from, baseline, from.begin(), std::minus{});  // Up to the shorter.
}

void subtract(Histogram& from, const Histogram& baseline) noexcept {
  subtract(from.buckets, baseline.buckets);
  from.sum -= baseline.sum;
}

void subtract(LaneStats& from, const LaneStats& baseline) noexcept {
  // Not the baseline's own `accepted`: what was in flight then is still to be accounted for.
  from.accepted -= std::min(from.accepted, baseline.completed + baseline.failed + baseline.dropped);
  for (const auto field : {&LaneStats::refused, &LaneStats::completed, &LaneStats::failed,
                           &LaneStats::dropped, &LaneStats::parks, &LaneStats::wakeups}) {
    from.*field -= baseline.*field;
  }
  for (const auto field : {&LaneStats::refused_by, &LaneStats::failed_by, &LaneStats::dropped_by}) {
    subtract((from.*field).counts, (baseline.*field).counts);
  }
  subtract(from.queue_wait, baseline.queue_wait);
  subtract(from.run_time, baseline.run_time);
  from.busy_time -= baseline.busy_time;
  from.borrowed_time -= baseline.borrowed_time;
}

void read_settings(LaneStats& stats, const LaneCore& lane) noexcept {
  const Terms terms = lane.queue.terms();
  stats.max_concurrency = static_cast<int>(terms.slots);
  stats.queue_capacity = static_cast<int>(terms.places);
  stats.workers = lane.spec.workers;
  stats.max_wait = nanoseconds(lane.spec.max_wait == never ? 0 : lane.spec.max_wait);
  stats.paused = terms.paused != 0;
  stats.closed = terms.restricted();
  stats.cpu_hint_skipped = lane.cpu_hint_skipped.load();
}

// Among thousands of lanes none is in the cache, and each has a dozen lines to read.
[[gnu::always_inline]] inline void prefetch_for_reading(const LaneCore& lane) noexcept {
  const auto prefetch = [](const void* from, const void* to) __attribute__((always_inline)) {
    for (const auto* line = static_cast<const std::byte*>(from); line <= to; line += cache_line) {
      __builtin_prefetch(line);
    }
  };
  prefetch(&lane.spec, &lane.borrowed);
  prefetch(&lane.backlog, &lane.mutex);
  prefetch(&lane.cpu_hint_skipped, &lane.counters.queue_wait);
  __builtin_prefetch(&lane.counters.run_time);
  __builtin_prefetch(&lane.hot_keys);
}

void start_peak_period(LaneCore& lane) noexcept {
  lane.counters.peak_active.start_period();
  lane.counters.peak_pending.start_period();
}

}  // namespace

Nanos StatsReader::Sighting::age(std::uint64_t seen, Nanos time) noexcept {
  if (when == 0 || what != seen) {
    *this = {seen, time};
  }
  return time - when;
}

void StatsReader::make_room(Lanes lanes, const std::deque<Worker>& workers) {
  lanes_.resize(lanes.size());
  workers_.resize(workers.size());
}

void StatsReader::look_at_workers(const std::deque<Worker>& workers, Nanos time) noexcept {
  for (Memory& memory : lanes_) {
    memory.oldest_running = 0;
    memory.total_running = 0;
  }
  for (std::size_t index = 0; index < workers.size(); ++index) {
    const Worker& worker = workers[index];
    const LaneCore* lane = worker.lane.load(relaxed);
    const Nanos since = worker.running_since.load(relaxed);
    if (since != Worker::idle && lane != nullptr) {
      const Nanos seen_for = workers_[index].age(worker.tasks.load(relaxed), time);
      const Nanos age = since == Worker::not_timed ? seen_for : std::max<Nanos>(time - since, 0);
      Memory& memory = lanes_[lane->spec.index];
      memory.oldest_running = std::max(memory.oldest_running, age);
      memory.total_running += age;
    }
  }
}

void StatsReader::read_lane(LaneStats& stats, LaneCore& lane, Memory& memory, Nanos time) {
  Counters& counters = lane.counters;
  const LaneCore::Occupancy occupancy = lane.occupancy();
  stats.refused = counters.refused.read(stats.refused_by);
  stats.failed = counters.failed.read(stats.failed_by);
  stats.dropped = counters.dropped.read(stats.dropped_by);
  // Under load these two may read low, but never high, so the highest reading is the best.
  const std::uint64_t bad_ends = std::min(occupancy.ended, stats.failed + stats.dropped);
  stats.completed = memory.completed = std::max(memory.completed, occupancy.ended - bad_ends);
  stats.accepted = memory.accepted = std::max(memory.accepted, occupancy.queue.accepted);
  stats.active = occupancy.active;
  stats.pending = occupancy.queue.pending;
  stats.slots_in_use = static_cast<int>(occupancy.slots);
  read_settings(stats, lane);

  counters.peak_active.note(stats.active);
  counters.peak_pending.note(stats.pending);
  stats.peak_active = counters.peak_active.read();
  stats.peak_pending = counters.peak_pending.read();

  counters.queue_wait.read(stats.queue_wait);
  counters.run_time.read(stats.run_time);
  const bool running = stats.active > 0;
  stats.busy_time = memory.busy_time = std::max<std::chrono::duration<double>>(
      memory.busy_time, stats.run_time.sum + nanoseconds(running ? memory.total_running : 0));
  stats.borrowed_time = nanoseconds(lane.borrowed.load(relaxed));
  stats.oldest_running = nanoseconds(running ? memory.oldest_running : 0);

  const Label front = lane.backlog.oldest();
  const bool waiting = stats.pending > 0 || lane.has_runnable();
  const Nanos seen_for =
      stats.pending > 0 ? memory.front.age(stats.accepted - stats.pending, time) : 0;
  stats.oldest_waiting = nanoseconds(
      waiting
          ? std::max({seen_for, front.timed() ? front.age(time) : 0,
                      lane.arrivals.oldest(lane.queue.ring(), lane.queue.progress().head, time)})
          : 0);

  stats.overrunning = static_cast<std::uint64_t>(counters.overrunning.load(relaxed));
  stats.parks = counters.parks.load(relaxed);
  stats.wakeups = counters.wakeups.load(relaxed);
  stats.hottest_key_share = lane.hot_keys.top_share(time);

  // If its workers are stuck, nobody else would bring the rate back after a fast stream.
  if (seen_for > 0 || memory.oldest_running > millisecond) {
    lane.sample_shift.store(0, relaxed);
  }
}

void StatsReader::read(Stats& stats, Lanes lanes, const std::deque<Worker>& workers, Since since) {
  stats.lanes.reserve(lanes.size());
  const std::lock_guard lock(mutex_);
  make_room(lanes, workers);
  const Nanos time = now();
  look_at_workers(workers, time);
  const bool new_period = time - period_start_ >= peak_period;
  period_start_ = new_period ? time : period_start_;
  for (const auto& lane : lanes) {
    if (const std::size_t ahead = lane->spec.index + 2; ahead < lanes.size()) {
      prefetch_for_reading(*lanes[ahead]);
    }
    LaneStats& lane_stats = stats.lanes.emplace_back();
    lane_stats.name = *lane->spec.name;
    read_lane(lane_stats, *lane, lanes_[lane->spec.index], time);
    if (new_period) {
      start_peak_period(*lane);
    }
    if (since == Since::reset && !baseline_.empty()) {
      subtract(lane_stats, baseline_[lane->spec.index]);
    }
  }
  stats.uptime = nanoseconds(time - (since == Since::reset ? restarted_ : started_));
  if (since == Since::reset) {
    stats.bad_routes -= std::min(stats.bad_routes, bad_routes_baseline_);
  }
}

void StatsReader::restart(Lanes lanes, const std::deque<Worker>& workers,
                          std::uint64_t bad_routes) {
  const std::lock_guard lock(mutex_);
  make_room(lanes, workers);
  baseline_.resize(lanes.size());
  restarted_ = now();
  bad_routes_baseline_ = bad_routes;
  look_at_workers(workers, restarted_);
  for (const auto& lane : lanes) {
    read_lane(baseline_[lane->spec.index], *lane, lanes_[lane->spec.index], restarted_);
    start_peak_period(*lane);
    start_peak_period(*lane);
    lane->sample_shift.store(0, relaxed);
  }
}

}  // namespace bulkhead::detail
