// What time does to a lane: its alarm rings, and what is due expires or times out.

#include "lane/section.hpp"
#include "lane/worker.hpp"
#include "queue/label.hpp"
#include "results/promise.hpp"

#include <algorithm>

namespace bulkhead::detail {

void Section::start_timer(Watched& watched, Nanos time) noexcept {
  const Nanos due = watched.run_limit(time);
  if (due != never) {
    lane_.timers.schedule(watched, due);
    ring_by_ = std::min(ring_by_, alarm_time(time, due));
  }
}

void Section::expire(Nanos time, int& budget) noexcept {
  while (Timer* timer = lane_.timers.pop_due(time, budget)) {
    auto& watched = static_cast<Watched&>(*timer);
    if (watched.in_backlog()) {
      drop(backlog_.on(watched.shelf), watched.previous,
           watched.cancelled.load() ? Reason::cancelled : Reason::expired);
    } else if (watched.is_permit) {
      time_out_permit(watched);
    } else {
      time_out_task(watched);
    }
  }
}

void Section::time_out_permit(Watched& watched) noexcept {
  const int weight = Label::of(watched).weight();
  watched.overran = true;
  lane_.note_peaks();
  lane_.counters.failed.count(Reason::timed_out);
  lane_.counters.note_end(weight);
  free(weight);
  lane_.ledger.return_permit(weight);
  lane_.tell_drainers();
}

void Section::time_out_task(Watched& watched) noexcept {
  watched.overran = true;
  watched.owners.store(2, relaxed);
  if (watched.has_token()) {
    lane_.stoppable.remove(watched);
  }
  lane_.counters.overrunning.fetch_add(1, relaxed);
  if (lane_.spares_on_duty.load() < lane_.spec.spares) {
    const int weight = Label::of(watched).weight();
    watched.slots_returned = true;
    watched.worker->held = 0;
    watched.worker->arena.set_disbanded(true);  // The freed slots need its helpers.
    lane_.note_peaks();
    lane_.spares_on_duty.fetch_add(1);
    lane_.counters.surplus.fetch_add(weight);  // All of it, for the task has not ended.
    free(weight);
    lane_.standby.notify_all();
  }
  if (FutureState* state = future_of(*watched.task)) {
    grant_all();  // So that whoever the future wakes finds the room that this made.
    set_failure(*state, Reason::timed_out, *lane_.sink);
    watched.announced = announce(*state);
  }
  aftermath_.ended_.push(watched);
}

void LaneCore::empty_trays() noexcept {
  for (Tray& tray : trays) {
    if (tray.running.load() == nullptr) {
      continue;
    }
    if (Watched* watched = tray.running.exchange(nullptr)) {
      timers.schedule(*watched, watched->deadline);
    }
  }
}

Nanos LaneCore::ring(Nanos time) noexcept {
  // A few tens of microseconds of work, after which other lanes' alarms get their turn.
  constexpr int stretch = 512;
  // The lock's holder may be frozen, and must not hold up other lanes' timers.
  constexpr int attempts = 256;
  for (int attempt = 0; !mutex.try_lock(); cpu_relax()) {
    if (++attempt == attempts) {
      return time;
    }
  }
  Aftermath aftermath(*this);
  Nanos next = time;
  {
    Section section(aftermath, std::adopt_lock);
    int pulls = 0;
    while (pulls < stretch && section.pull()) {
      ++pulls;
    }
    empty_trays();
    int budget = stretch;
    section.expire(time, budget);
    next = pulls < stretch ? timers.next_work() : time;
  }
  host.notifier.hand_over(aftermath.ended(), time);
  return next;
}

}  // namespace bulkhead::detail
