#include "lane/expiry.hpp"

#include "lane/complete.hpp"
#include "lane/overload.hpp"
#include "lane/worker.hpp"

#include <limits>

namespace bulkhead::detail {
namespace {

// Gives the weight that it has taken back.
int time_out_permit(LaneState& lane, const LaneLock& lock, TaskControl& permit) noexcept {
  const int weight = TaskHeader::of(permit).weight();
  lane.metrics().note_peaks();
  lane.metrics().ended(weight, Reason::timed_out);
  if (permit.budget_class != 0 && lane.clock().has_passed(permit.deadline)) {
    lane.overload().note_end(permit, never, lane.clock().now());
  }
  if (lane.settings().finds_own_limit()) {
    adapt_limit(lane, lock, weight, Reason::timed_out);
  }
  lock->release_bytes(&permit);
  lock->free(weight, &permit);
  return weight;
}

void time_out_task(LaneState& lane, const LaneLock& lock, TaskControl& control,
                   TaskList& ended) noexcept {
  const int weight = TaskHeader::of(control).weight();
  control.freed_slots = lane.workers().try_activate_spare();
  control.worker->set_replaceable(false);
  lane.metrics().began_overrun(weight, control.freed_slots);
  if (control.freed_slots) {
    control.worker->end_task();
    control.worker->arena().set_disbanded(true);  // The freed slots need its helpers.
    lock->free_for_spare(control);
  }
  lock->request_stop(control);
  if (!control.joins) {
    control.owners.store(2, relaxed);
    TaskHeader(weight, Reason::timed_out, NextStep::report).attach_to(control);
    ended.push(control);
  }
}

}  // namespace

Nanos expire_tasks(LaneState& lane, Nanos time) noexcept {
  // Entries for a few tens of microseconds of work, after which other lanes' alarms get their turn.
  constexpr int entries_per_turn = 512;
  constexpr Nanos retry_after = 50 * microsecond;
  if (!LaneLock::try_lock_mutex(lane)) {
    return time + retry_after;
  }
  EndedTasks ended(lane);
  int taken_back = 0;
  Nanos next = never;
  {
    const LaneLock lock(lane, ended.list(), std::adopt_lock);
    int budget = lane.clock().is_manual() ? std::numeric_limits<int>::max() : entries_per_turn;
    while (TaskControl* control = lock->expire(time, budget)) {
      control->overran = true;
      if (control->is_permit) {
        taken_back += time_out_permit(lane, lock, *control);
      } else {
        time_out_task(lane, lock, *control, ended.list());
      }
    }
    next = lock->next_expiry();
    // Before their places are published, so that the bound on unreported tasks holds throughout.
    ended.count_as_unreported();
  }
  if (taken_back > 0) {
    lane.quiescence().return_permit(taken_back);
  }
  ended.hand_off();
  return next;
}

}  // namespace bulkhead::detail
