#include "lane/publish.hpp"

#include "lane/complete.hpp"
#include "lane/inherited.hpp"
#include "locked/fair_order.hpp"
#include "memory/thread_context.hpp"

namespace bulkhead::detail {
namespace {

// Counts the task against its key and takes its bytes. Empty if the key's counts have changed.
std::optional<Reason> reserve(LaneState& lane, const Request& request, const Verdict& verdict,
                              DetailedControl& task) noexcept {
  task.is_fair = verdict.is_fair;
  if (verdict.is_fair) {
    KeyCounters& counters = lane.locked().fair_order()->counters();
    if (!counters.try_add(verdict.key, verdict.key_hash,
                          verdict.holds_slots ? request.weight : 0)) {
      return std::nullopt;
    }
    task.key_hash = verdict.key_hash;
    task.cell = verdict.key.cell;
    task.is_counted_as_held = verdict.holds_slots;
    task.set_ineligible(counters, verdict.is_ineligible);
    if (task.has_strand) {
      task.strand_cell = counters.add_waiting(counters.hash(task.key_hash, task.strand));
    }
  } else if (task.has_strand || task.priority != 0) {
    return Reason::bad_option;  // The lane has just stopped being fair.
  }
  if (request.bytes > 0 &&
      !lane.bytes().try_take(request.bytes, lane.locked().bytes_of_key(task))) {
    lane.locked().unreserve(task);
    return Reason::over_budget;
  }
  task.bytes = request.bytes;
  return Reason::none;
}

// False if it has been cancelled. `cancel.cpp` has the other half of this.
bool leave_ticket(const TaskControl* control, std::uint64_t ticket) noexcept {
  if (control == nullptr || control->extras == nullptr || !control->extras->on_stop) {
    return true;
  }
  control->extras->ticket.store(ticket);
  control->extras->has_ticket.store(true);
  return !control->cancelled.load();
}

}  // namespace

std::optional<Reason> try_publish(LaneState& lane, const Request& request, const Verdict& verdict,
                                  const Place& place, Task* entry) noexcept {
  TaskControl* control = TaskControl::from(entry);
  DetailedControl* task = DetailedControl::from(control);
  if (const auto reason = task != nullptr ? reserve(lane, request, verdict, *task) : Reason::none;
      reason != Reason::none) {
    return reason;
  }
  if (entry != nullptr) {
    lane.metrics().note_place(place, TaskHeader::of(*entry));
  }
  const int step =
      verdict.is_fair && !verdict.holds_slots ? LaneQueue::waiting_step : request.weight;
  const bool is_wanted = leave_ticket(control, place.sum_before + step);
  if (is_wanted && lane.queue().publish(place, step, entry)) {
    return Reason::none;
  }
  if (task != nullptr) {
    lane.locked().unreserve(*task);
    lane.room_waiters().notify();  // One may have been turned away for what this had reserved.
  }
  return is_wanted ? std::nullopt : std::optional(Reason::cancelled);
}

Reason publish(LaneState& lane, const Request& request, Place& place, Task* entry) noexcept {
  for (int losses = 1;; ++losses) {
    const Verdict verdict = find_place(lane, request, place);
    if (verdict.reason != Reason::none) {
      return verdict.reason;
    }
    if (const auto reason = try_publish(lane, request, verdict, place, entry)) {
      return *reason;
    }
    if (lane.queue().ring().is_tail(place)) {
      continue;  // Only a worker changed the key's counts.
    }
    ThreadContext* context = ThreadContext::existing();
    lane.backoff().after_loss(losses, context != nullptr ? context->random() : 0);
  }
}

Reason publish_delayed(LaneState& lane, const Request& request, TaskControl& control,
                       Nanos due) noexcept {
  DetailedControl* task = DetailedControl::from(&control);
  EndedTasks granted(lane);
  std::optional<Reason> reason;
  {
    const LaneLock lock(lane, granted.list());
    while (!reason) {
      Place place{};
      const Verdict verdict = find_place(lane, request, place);
      reason = verdict.reason == Reason::none && task != nullptr
                   ? reserve(lane, request, verdict, *task)
                   : verdict.reason;
    }
    if (reason == Reason::none) {
      // The ticket has left the ring, so a canceller looks only in the lists.
      if (!leave_ticket(&control, lane.queue().progress().released)) {
        reason = Reason::cancelled;
      } else if (!lock->try_delay(control, due)) {
        reason = Reason::queue_full;
      }
      if (reason != Reason::none && task != nullptr) {
        lock->unreserve(*task);
      }
    }
  }
  granted.hand_off();  // Submitting runs no user code.
  return *reason;
}

Reason publish_continuation(LaneState& lane, Task& entry) noexcept {
  if (is_inherited(&lane.runtime())) {
    return Reason::closed;
  }
  EndedTasks granted(lane);
  Reason reason = Reason::closed;
  if (const LaneLock lock(lane, granted.list()); lane.queue().limits().ended == 0) {
    if (DetailedControl* task = DetailedControl::from(TaskControl::from(&entry));
        task != nullptr && lane.queue().limits().fair != 0) {
      const KeyCounters& counters = lock->fair_order()->counters();
      Verdict verdict{.is_fair = true, .key_hash = counters.hash(task->key())};
      do {
        verdict.key = counters.find(verdict.key_hash);
      } while (!reserve(lane, {}, verdict, *task));
    }
    lock->push_past_bounds(entry);
    reason = Reason::none;
  }
  granted.hand_off();
  return reason;
}

}  // namespace bulkhead::detail
