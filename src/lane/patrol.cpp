#include "lane/patrol.hpp"

#include "lane/lane_core.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {
namespace {

// A task behind one that blocks waits for up to two of these. Looking twice as often would take a
// twentieth of a CPU.
constexpr Nanos look_interval = 400 * microsecond;
// Outlasts a worker's wait for a busy CPU. Starting again costs a wake-up.
constexpr int most_idle_looks = 16;

// So many tiny tasks in a row earn trust, and as many renew it.
constexpr std::int64_t trial_tasks = 2048;
// They must come within this time, or the looks would cost more than the wake-ups that they save.
// Trust lapses after as long.
constexpr Nanos longest_trial = 20 * millisecond;
// A worker that was woken would not have started any sooner.
constexpr Nanos batch_allowance = 20 * microsecond;
// What a trial's batches may add up to beyond that: a few interrupts. A trusted lane has twice as
// much and no batch counts for more, because one that is slow may only have been preempted.
constexpr Nanos most_delay = 50 * microsecond;

// The same moments for every lane, so that the timekeeper wakes once for all.
constexpr Nanos next_look(Nanos time) noexcept {
  return (time / look_interval + 1) * look_interval;
}

}  // namespace

void Patrol::note_batch(std::size_t tasks, Nanos start, Nanos end) noexcept {
  if (const Nanos delay = end - start - batch_allowance - static_cast<Nanos>(tasks) * flat_out_gap;
      delay > 0) {
    const Nanos charge = std::min(delay, most_delay);
    if (delays_.fetch_add(charge, relaxed) + charge >= (is_trusted(start) ? 2 : 1) * most_delay) {
      begin_trial(false, end);
      return;
    }
  }
  const std::int64_t run = positions_ahead(lane_.queue.progress().head, trial_head_.load(relaxed));
  if (run >= trial_tasks) {
    begin_trial(end - trial_start_.load(relaxed) <= run / trial_tasks * longest_trial, end);
  }
}

void Patrol::begin_trial(bool trusted, Nanos time) noexcept {
  trusted_until_.store(trusted ? time + longest_trial : 0, relaxed);
  delays_.store(0, relaxed);
  trial_head_.store(lane_.queue.progress().head, relaxed);
  trial_start_.store(time, relaxed);
}

void Patrol::start() noexcept { arm(next_look(now())); }

Nanos Patrol::ring(Nanos time) noexcept {
  const Progress progress = lane_.queue.progress();
  const std::uint64_t changes = lane_.parker.changes();
  const bool flat_out =
      is_flat_out(positions_ahead(progress.head, std::exchange(seen_head_, progress.head)),
                  time - std::exchange(seen_at_, time));
  // A change is a worker that began or ended a batch, and so had looked at the queue.
  const bool changed = changes != std::exchange(seen_changes_, changes);
  const Parker::State workers = lane_.parker.look();
  if (workers.patrolled == 0 && !is_trusted(time)) {
    return never;
  }
  // Behind the gate, the head also moves when entries are only set aside.
  if (changed || (flat_out && !progress.gated && workers.patrolled != 0)) {
    idle_looks_ = 0;
    return next_look(time);
  }
  const bool stalled = workers.patrolled != 0 && !workers.will_look();
  if (!stalled && ++idle_looks_ < most_idle_looks) {
    return next_look(time);
  }
  begin_trial(false, time);
  lane_.parker.end_patrol();
  lane_.offer_work(FairShare::Line::backlog);
  if (stalled && lane_.heaviest.load() > 1) {
    lane_.parker.notify();  // The task may want helpers.
  }
  return never;
}

}  // namespace bulkhead::detail
