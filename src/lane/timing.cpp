#include "lane/timing.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

// While tasks are sampled, peaks are too: looking reads the submitters' cache lines.
constexpr unsigned peak_sample_shift = 2;
// Timing adds under 1% to a task this long.
constexpr Nanos worth_timing = 20 * microsecond;

// `sampled` is how many tasks a sample stands for, if one has just been taken.
unsigned choose_shift(LaneCore& lane, const Worker& worker, Nanos time,
                      std::uint64_t sampled) noexcept {
  const unsigned shift = lane.shift_for_rate(time);
  if (!worker.is_shared()) {
    return shift;
  }
  Host& host = lane.host;
  // A fast lane is sampled already, and is no reason to time fewer of another's tasks.
  if (shift == 0 && sampled > 0) {
    host.slow_lanes_tasks.fetch_add(sampled, relaxed);
    host.slow_lanes_sampler.note_sample();
  }
  return std::max(shift, host.slow_lanes_sampler.update(
                             time, [&] { return host.slow_lanes_tasks.load(relaxed); }));
}

void set_shift(LaneCore& lane, unsigned shift) noexcept {
  if (lane.sample_shift.load(relaxed) != shift) {
    lane.sample_shift.store(shift, relaxed);
  }
}

void note_wait(LaneCore& lane, Label label, Nanos time) noexcept {
  lane.counters.queue_wait.add(label.age(time), label.shift());
  lane.counters.drain_rate.note_activity(time);
  lane.sampler.note_sample();
}

}  // namespace

Nanos note_start(LaneCore& lane, Worker& worker, Label label) noexcept {
  const Nanos start = now();
  note_wait(lane, label, start);
  worker.running_since.store(start, relaxed);
  return start;
}

void note_run(LaneCore& lane, Worker& worker, Label label, Nanos start) noexcept {
  const Nanos end = now();
  const Nanos run_time = end - start;
  Counters& counters = lane.counters;
  counters.run_time.add(run_time, label.shift());
  counters.drain_rate.note(end, lane.queue.progress().released + label.weight(),
                           std::max<Nanos>(run_time, 1));
  if (label.shift() == 0 || worker.context->one_in(peak_sample_shift)) {
    lane.note_peaks();
  }
  worker.running_since.store(Worker::not_timed, relaxed);
  worker.last_run_time = run_time;
  worker.last_end = end;
  const unsigned shift = choose_shift(lane, worker, end, std::uint64_t{1} << label.shift());
  set_shift(lane, run_time >= worth_timing ? 0 : shift);
}

void note_grant(LaneCore& lane, Label label, Nanos time) noexcept {
  note_wait(lane, label, time);
  set_shift(lane, lane.shift_for_rate(time));
}

bool sample_release(LaneCore& lane) noexcept {
  if (lane.sampler.is_due(recently())) {  // No worker reviews a lane that has only permits.
    set_shift(lane, lane.shift_for_rate(now()));
  }
  ThreadContext* context = ThreadContext::existing();
  return context == nullptr || context->one_in(lane.sample_shift.load(relaxed));
}

void review_sampling(LaneCore& lane, const Worker& worker, Nanos time) noexcept {
  if (lane.sampler.is_due(time)) {
    set_shift(lane, choose_shift(lane, worker, time, 0));
  }
}

}  // namespace bulkhead::detail
