#include "lane/section.hpp"

#include "lane/endings.hpp"
#include "lane/worker.hpp"
#include "queue/label.hpp"
#include "results/promise.hpp"

#include <bulkhead/permit.hpp>

#include <algorithm>

namespace bulkhead::detail {
namespace {

// A permit's callback usually releases it, which grants the next. So that a chain of them does not
// recurse, the outermost one on a thread runs them all.
constinit thread_local TaskList* grants_in_progress = nullptr;

void finish_grant_in_turn(Watched& watched) noexcept {
  if (grants_in_progress != nullptr) {
    grants_in_progress->push(watched);
    return;
  }
  TaskList grants;
  grants.push(watched);
  grants_in_progress = &grants;
  finish_deferred_grants();
  grants_in_progress = nullptr;
}

// Whether a thread could be waiting for it, as opposed to a callback or `on_error`.
bool may_be_awaited(Task& entry) noexcept {
  const Watched* watched = Watched::from(&entry);
  if (watched != nullptr && watched->announced) {
    return false;
  }
  FutureState* state = future_of(watched != nullptr ? *watched->task : entry);
  return state != nullptr && !has_follow_up(phase::of(*state).load());
}

}  // namespace

void finish_deferred_grants() noexcept {
  while (grants_in_progress != nullptr && !grants_in_progress->empty()) {
    finish(*Watched::from(grants_in_progress->pop()));
  }
}

void Aftermath::finish_awaited() noexcept {
  Task* previous = nullptr;
  while (Task* task = previous != nullptr ? previous->next : ended_.front()) {
    if (may_be_awaited(*task)) {
      finish_one(ended_.remove_after(previous));
    } else {
      previous = task;
    }
  }
}

void Aftermath::finish_all() noexcept {
  finish_awaited();
  while (Task* task = ended_.pop()) {
    finish_one(*task);
  }
}

void Aftermath::finish_one(Task& task) noexcept {
  Watched* watched = Watched::from(&task);
  if (watched == nullptr) {
    finish_plain(lane_, task, plain_reason_);
  } else if (watched->is_permit && watched->reason == Reason::none) {
    finish_grant_in_turn(*watched);
  } else {
    finish(*watched);
  }
}

Section::Section(Aftermath& aftermath) noexcept
    : Section((aftermath.lane_.mutex.lock(), aftermath), std::adopt_lock) {}

Section::Section(Aftermath& aftermath, std::adopt_lock_t /*locked*/) noexcept
    : lane_(aftermath.lane_), backlog_(lane_.backlog), aftermath_(aftermath) {
  backlog_.open();
}

Section::~Section() {
  grant_all();
  backlog_.close();
  lane_.mutex.unlock();
  lane_.host.timekeeper.arm(lane_, ring_by_);
  lane_.offer_work(FairShare::Line::backlog);
  lane_.room.notify();
}

bool Section::pull(const Watched* doomed) noexcept {
  Task* task = backlog_.pull();
  Watched* watched = Watched::from(task);
  if (watched == nullptr || watched == doomed) {
    return task != nullptr;
  }
  // Its token may have been stopped just before it was published, when there was nothing to drop.
  const Nanos due = watched->cancelled.load() ? 0 : watched->start_by;
  if (due != never) {
    lane_.timers.schedule(*watched, due);
    ring_by_ = std::min(ring_by_, due);
  }
  if (watched->list == &backlog_.ready()) {
    on_granted(*watched);
  }
  return true;
}

void Section::pull_all() noexcept {
  while (pull()) {
  }
}

void Section::pull_through(std::uint64_t ticket) noexcept {
  while (lead(ticket, backlog_.pulled_sum()) > 0 && pull()) {
  }
}

void Section::free(int weight) noexcept {
  if (weight > 0) {
    backlog_.free(weight);
  }
}

void Section::grant_all() noexcept {
  while (Task* task = backlog_.grant()) {
    on_granted(*task);
  }
}

void Section::on_granted(Task& task) noexcept {
  if (Watched* watched = Watched::from(&task); watched != nullptr && watched->is_permit) {
    backlog_.unlink(backlog_.ready(), watched->previous);
    grant_permit(*watched);
  }
}

bool Section::take(Entry& entry) noexcept {
  grant_all();
  if (backlog_.ready().empty() && backlog_.waiting().empty() && lane_.queue.has_runnable()) {
    pull();
  }
  if (backlog_.ready().empty() || !aftermath_.empty()) {
    return false;
  }
  Task& task = backlog_.unlink(backlog_.ready(), nullptr);
  if (Watched* watched = Watched::from(&task)) {
    TimerWheel::cancel(*watched);
  }
  entry = {&task, Label::of(task).weight()};
  return true;
}

void Section::cancel(Watched& watched) noexcept {
  const auto find = [&] {
    while (!watched.in_backlog && pull(&watched)) {
    }
    return watched.in_backlog;
  };
  if (!find()) {
    backlog_.interrupt_submitters();  // It is published by now, or its submitter will see the stop.
    find();
  }
  if (watched.in_backlog) {
    drop(*watched.list, watched.previous, Reason::cancelled);
  }
}

std::size_t Section::drop_pending(Reason reason) noexcept {
  pull_all();
  return drop_heavier_than(0, reason);
}

std::size_t Section::drop_unstarted(Reason reason) noexcept {
  std::size_t dropped = drop_pending(reason);
  for (TaskList& ready = backlog_.ready(); !ready.empty(); ++dropped) {
    drop(ready, nullptr, reason);
  }
  return dropped;
}

std::size_t Section::drop_heavier_than(std::int64_t slots, Reason reason) noexcept {
  std::size_t dropped = 0;
  TaskList& waiting = backlog_.waiting();
  Task* previous = nullptr;
  while (Task* task = previous != nullptr ? previous->next : waiting.front()) {
    if (Label::of(*task).weight() > slots) {
      drop(waiting, previous, reason);
      ++dropped;
    } else {
      previous = task;
    }
  }
  return dropped;
}

void Section::drop(TaskList& list, Task* previous, Reason reason) noexcept {
  if (!std::exchange(noted_peaks_, true)) {
    lane_.note_peaks();
  }
  end_unstarted(backlog_.unlink(list, previous), reason);
}

void Section::end_unstarted(Task& task, Reason reason) noexcept {
  const int weight = Label::of(task).weight();
  lane_.counters.dropped.count(reason);
  lane_.counters.note_end(weight);
  free(weight);
  if (Watched* watched = Watched::from(&task)) {
    TimerWheel::cancel(*watched);
    watched->reason = reason;
  } else {
    aftermath_.plain_reason_ = reason;
  }
  aftermath_.ended_.push(task);
}

void Section::set_terms(Terms terms) noexcept {
  lane_.note_peaks();
  backlog_.announce_terms(terms);
  pull_all();
  backlog_.adopt_terms();
}

void Section::grant_permit(Watched& watched) noexcept {
  if (const Reason reason = too_late(watched); reason != Reason::none) {
    end_unstarted(watched, reason);
    return;
  }
  TimerWheel::cancel(watched);
  const Label label = Label::of(watched);
  const Nanos time = now();
  lane_.counters.drain_rate.note_activity(time);
  if (label.timed()) {
    lane_.counters.queue_wait.add(label.age(time), label.shift());
  }
  if (watched.has_run_limit()) {
    watched.owners.store(2, relaxed);
    start_timer(watched, time);
  }
  auto& state = static_cast<ResultState<Permit>&>(*watched.task);
  state.store([&] {
    return Permit(lane_, label.weight(), backlog_.pulled_sum(),
                  watched.has_run_limit() ? &watched : nullptr);
  });
  watched.announced = announce(state);
  aftermath_.ended_.push(watched);
}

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
    if (watched.in_backlog) {
      drop(*watched.list, watched.previous,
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
    watched.worker->team.set_disbanded(true);  // The freed slots need its helpers.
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
    int budget = stretch;
    section.expire(time, budget);
    next = pulls < stretch ? timers.next_work() : time;
  }
  host.notifier.hand_over(aftermath.ended(), time);
  return next;
}

}  // namespace bulkhead::detail
