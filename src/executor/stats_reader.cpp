#include "executor/stats_reader.hpp"

#include "queue/task_header.hpp"

#include <algorithm>
#include <functional>
#include <mutex>

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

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

void read_settings(LaneStats& stats, LaneState& lane) noexcept {
  const LaneLimits limits = lane.queue().limits();
  const LiveOptions options = lane.settings().get();
  stats.max_concurrency = options.max_concurrency;
  stats.queue_capacity = options.queue_capacity;
  stats.workers = lane.spec().workers;
  stats.max_wait = nanoseconds(options.max_wait == never ? 0 : options.max_wait);
  stats.fair = options.is_fair;
  stats.limit = static_cast<int>(limits.slots);
  stats.min_concurrency = options.min_concurrency;
  stats.target_wait = nanoseconds(options.target_wait == never ? 0 : options.target_wait);
  stats.max_bytes = options.max_bytes == ByteBudget::unlimited ? 0 : options.max_bytes;
  stats.bytes_in_use = lane.bytes().used();
  stats.borrowed_workers = lane.workers().borrowed();
  stats.paused = limits.paused != 0;
  stats.closed = limits.restricted();
}

}  // namespace

StatsReader::StatsReader(Runtime& runtime, Lanes lanes, const std::deque<Worker>& workers)
    : runtime_(runtime),
      lanes_(lanes),
      workers_(workers),
      started_(runtime.clock().now()),
      restarted_(started_),
      histories_(lanes.size()),
      workers_seen_(workers.size()) {}

Nanos StatsReader::FirstSeen::age(std::uint64_t seen, Nanos time) noexcept {
  if (when == 0 || what != seen) {
    *this = {seen, time};
  }
  return time - when;
}

Nanos StatsReader::FirstSeen::age(const Activity::Reading& doing, Nanos time) noexcept {
  const Nanos seen_for = age(doing.serial, time);
  return doing.since == 0 ? seen_for : std::max<Nanos>(time - doing.since, 0);
}

template <class Visitor>
void StatsReader::for_each_busy_thread(Nanos time, Visitor visit) {
  const auto look = [&](const Activity& activity, FirstSeen& first_seen) {
    if (const Activity::Reading doing = activity.read(); doing.kind != Activity::Kind::idle) {
      visit(activity, doing, first_seen.age(doing, time));
    }
  };
  for (std::size_t index = 0; index < workers_.size(); ++index) {
    look(workers_[index].activity(), workers_seen_[index]);
  }
  runtime_.callback_pool().for_each_activity([&](const Activity& activity) {
    FirstSeen always_timed;
    look(activity, always_timed);
  });
}

void StatsReader::look_at_threads(Nanos time) noexcept {
  for (History& history : histories_) {
    history.oldest_running = 0;
    history.total_running = 0;
  }
  for_each_busy_thread(time, [&](const Activity&, const Activity::Reading& doing, Nanos age) {
    History& history = histories_[doing.lane];
    history.oldest_running = std::max(history.oldest_running, age);
    history.total_running += doing.kind == Activity::Kind::task ? age : 0;
  });
}

Nanos StatsReader::shared_workers_held(Nanos time) noexcept {
  Nanos least = never;
  for (std::size_t index = 0; index < workers_.size(); ++index) {
    if (workers_[index].is_shared()) {
      const Activity::Reading doing = workers_[index].activity().read();
      const bool is_idle = doing.kind == Activity::Kind::idle;
      least = std::min(least, is_idle ? 0 : workers_seen_[index].age(doing, time));
    }
  }
  return least == never ? 0 : least;
}

std::vector<RunningTask> StatsReader::running() {
  std::vector<RunningTask> tasks;
  const std::lock_guard lock(mutex_);
  for_each_busy_thread(runtime_.clock().now(),
                       [&](const Activity& activity, const Activity::Reading& doing, Nanos age) {
                         RunningTask& task = tasks.emplace_back();
                         task.lane = *lanes_[doing.lane]->spec().name;
                         task.age = nanoseconds(age);
                         task.in_callback = doing.kind == Activity::Kind::callback;
                         activity.describe(doing.serial, task);
                       });
  std::ranges::stable_sort(tasks, std::greater{}, &RunningTask::age);
  return tasks;
}

void StatsReader::read_lane(LaneStats& stats, LaneState& lane, Nanos time) {
  History& history = histories_[lane.spec().index];
  lane.metrics().read(stats, time);
  read_settings(stats, lane);
  // Under load these may read low, but never high, so the highest reading is the best.
  stats.completed = history.completed = std::max(history.completed, stats.completed);
  stats.accepted = history.accepted = std::max(history.accepted, stats.accepted);
  stats.busy_time = history.busy_time = std::max<std::chrono::duration<double>>(
      history.busy_time,
      stats.run_time.sum + nanoseconds(stats.active > 0 ? history.total_running : 0));
  const bool is_settled = lane.quiescence().settled() == lane.queue().accepted_weight();
  stats.oldest_running = nanoseconds(is_settled ? 0 : history.oldest_running);

  const TaskHeader front = lane.locked().oldest();
  const bool has_queued = stats.pending > stats.delayed;
  const Nanos seen_for = has_queued ? history.front.age(stats.accepted - stats.pending, time) : 0;
  const bool is_waiting = has_queued || lane.queue().has_runnable();
  stats.oldest_waiting =
      nanoseconds(is_waiting ? std::max({seen_for, front.timed() ? front.age(time) : 0,
                                         Nanos{stats.oldest_waiting.count()}})
                             : 0);
}

void StatsReader::read(Stats& stats, Since since) {
  stats.lanes.reserve(lanes_.size());
  const std::lock_guard lock(mutex_);
  const Nanos time = runtime_.clock().now();
  look_at_threads(time);
  for (const auto& lane : lanes_) {
    // Among thousands of lanes, none is in the cache.
    if (const std::size_t ahead = lane->spec().index + 2; ahead < lanes_.size()) {
      lanes_[ahead]->queue().prefetch();
      lanes_[ahead]->metrics().prefetch();
    }
    LaneStats& lane_stats = stats.lanes.emplace_back();
    lane_stats.name = *lane->spec().name;
    read_lane(lane_stats, *lane, time);
    if (since == Since::reset && !baseline_.empty()) {
      subtract(lane_stats, baseline_[lane->spec().index]);
    }
  }
  stats.shared_workers_held = nanoseconds(shared_workers_held(time));
  stats.uptime = nanoseconds(time - (since == Since::reset ? restarted_ : started_));
  if (since == Since::reset) {
    stats.bad_routes -= std::min(stats.bad_routes, bad_routes_baseline_);
  }
}

void StatsReader::prepare_restart() {
  const std::lock_guard lock(mutex_);
  baseline_.resize(lanes_.size());
  for (LaneStats& lane : baseline_) {
    lane.queue_wait.buckets.reserve(Histogram::bucket_count);
    lane.run_time.buckets.reserve(Histogram::bucket_count);
  }
}

void StatsReader::restart(std::uint64_t bad_routes) noexcept {
  const std::lock_guard lock(mutex_);
  restarted_ = runtime_.clock().now();
  bad_routes_baseline_ = bad_routes;
  look_at_threads(restarted_);
  for (const auto& lane : lanes_) {
    read_lane(baseline_[lane->spec().index], *lane, restarted_);
    lane->metrics().restart();
  }
}

}  // namespace bulkhead::detail
