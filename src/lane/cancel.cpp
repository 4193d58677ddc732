// What happens when the stop token of `TaskOptions::stop` is stopped.
//
// Before each attempt to publish, the submitter stores the entry's ticket and then reads
// `cancelled`. The canceller stores `cancelled` and then reads the ticket. So either the submitter
// refuses the task, or the canceller knows how far into the ring to look. A canceller that finds no
// ticket takes no lock, which covers a callback that runs inside the submitting call.

#include "lane/cancel.hpp"

#include "lane/complete.hpp"
#include "lane/inherited.hpp"

namespace bulkhead::detail {

// Whoever ends the task first waits for this call, so the task and its lane are alive throughout.
void CancelTask::operator()() const noexcept {
  TaskControl& target = *control;
  LaneState& lane = *target.lane;
  target.cancelled.store(true);
  if (!target.extras->has_ticket.load() || is_inherited(&lane.runtime())) {
    return;
  }
  EndedTasks ended(lane);
  {
    const LaneLock lock(lane, ended.list());
    lock->cancel(target, target.extras->ticket.load());
    lock->request_stop(target);
  }
  if (!ended.list().empty()) {
    const std::shared_ptr<void> owner = lane.share();  // The user code may destroy the executor.
    lane.runtime().cancel_watchdog().watch(lane.clock().now(), [&] { ended.finish(); });
  }
}

bool cancel_stopped_tasks(Lanes lanes) noexcept {
  bool has_reached_all = true;
  for (const auto& lane : lanes) {
    if (LaneLock::try_lock_mutex(*lane)) {
      EndedTasks ended(*lane);
      LaneLock(*lane, ended.list(), std::adopt_lock)->cancel_stopped();
      ended.hand_off();
    } else {
      has_reached_all = false;
    }
  }
  return has_reached_all;
}

}  // namespace bulkhead::detail
