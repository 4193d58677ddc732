#include "lane/section.hpp"

#include "lane/timing.hpp"
#include "platform/prefetch.hpp"
#include "queue/label.hpp"
#include "results/promise.hpp"

#include <bulkhead/permit.hpp>

#include <algorithm>

namespace bulkhead::detail {

namespace {

// A grant follows pointers from the entry to its future to its callback, all written on another
// core. The ring asks for entries 8 ahead, and this takes the next two steps.
void prefetch_permits(const Backlog& backlog) noexcept {
  if (const Watched* later = Watched::from(backlog.peek(4))) {
    claim_lines(later->task, lines_of<ResultState<Permit>>);
  }
  if (const Watched* next = Watched::from(backlog.peek(1)); next != nullptr && next->is_permit) {
    auto& state = static_cast<FutureState&>(*next->task);
    if ((phase::of(state).load() & phase::attached) != 0) {
      claim_lines(state.continuation, 2);
    }
  }
}

}  // namespace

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
  lane_.arm(ring_by_);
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
  if (watched->shelf == Shelf::ready) {
    on_granted(*watched);
  } else if (watched->is_permit) {
    backlog_.promise_to_pull();
    prefetch_permits(backlog_);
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

void Section::see_to_permit(std::uint64_t ticket) noexcept {
  while (!backlog_.will_pull() && lead(ticket, backlog_.pulled_sum()) > 0 && pull()) {
  }
}

void Section::free(int weight) noexcept {
  if (weight > 0) {
    backlog_.free(weight);
  }
}

void Section::grant_all() noexcept {
  do {
    while (Task* task = backlog_.grant()) {
      on_granted(*task);
    }
  } while (backlog_.owes_pull() && pull());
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
    while (!watched.in_backlog() && pull(&watched)) {
    }
    return watched.in_backlog();
  };
  if (!find()) {
    backlog_.interrupt_submitters();  // It is published by now, or its submitter will see the stop.
    find();
  }
  if (watched.in_backlog()) {
    drop(backlog_.on(watched.shelf), watched.previous, Reason::cancelled);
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
  return drop_pending_if([&](Task& task) { return Label::of(task).weight() > slots; }, reason);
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
  if (label.timed()) {
    note_grant(lane_, label, now());
  }
  if (watched.has_run_limit()) {
    watched.owners.store(2, relaxed);
    start_timer(watched, now());
  }
  auto& state = static_cast<ResultState<Permit>&>(*watched.task);
  state.store([&] {
    return Permit(lane_, label.weight(), backlog_.pulled_sum(),
                  watched.has_run_limit() ? &watched : nullptr);
  });
  watched.announced = announce(state, phase::task_left);
  aftermath_.ended_.push(watched);
}

}  // namespace bulkhead::detail
