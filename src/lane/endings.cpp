#include "lane/endings.hpp"

#include "lane/frame.hpp"
#include "memory/hazard_pointer.hpp"
#include "queue/label.hpp"
#include "results/promise.hpp"
#include "workers/context_scope.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

void finish_dropped(Watched& watched) noexcept {
  watched.ignore_stop();
  {
    const ContextScope context(watched.lane->host.context, watched.context());
    Task& task = *watched.task;
    task.ops->discard(task);
    if (watched.announced) {
      follow_up(*future_of(task), *watched.announced);
      leave(*future_of(task));
    } else {
      deliver(*watched.lane, task, watched.reason, nullptr);
    }
  }
  watched.destroy();
}

void finish_grant(Watched& watched) noexcept {
  watched.ignore_stop();
  if (const std::uint32_t before = watched.announced.value_or(0); has_follow_up(before)) {
    const ContextScope context(watched.lane->host.context, watched.context());
    follow_up(*future_of(*watched.task), before);
  }
  watched.leave_permit();
}

void finish_overrun(Watched& watched) noexcept {
  const ContextScope context(watched.lane->host.context, watched.context());
  if (watched.has_token()) {
    watched.extras->source.request_stop();
  }
  if (watched.announced) {
    follow_up(*future_of(*watched.task), *watched.announced);
  } else {
    watched.lane->sink->report(Reason::timed_out, nullptr);
  }
}

}  // namespace

void announce_drop(Watched& watched) noexcept {
  if (watched.reason != Reason::none) {
    if (FutureState* state = future_of(*watched.task)) {
      set_failure(*state, watched.reason, *watched.lane->sink);
      watched.announced = announce(*state);
    }
  }
}

void finish(Watched& watched) noexcept {
  LaneCore& lane = *watched.lane;
  const int weight = Label::of(watched).weight();
  const Frame frame(lane.host, &lane, nullptr);
  if (watched.reason != Reason::none) {
    finish_dropped(watched);
    settle(lane, weight, false);
  } else if (watched.is_permit) {
    finish_grant(watched);
    settle(lane, weight, true);
  } else {
    finish_overrun(watched);
    leave_overrun(watched);
  }
}

void finish_plain(LaneCore& lane, Task& task, Reason reason) noexcept {
  const int weight = Label::of(task).weight();
  const Frame frame(lane.host, &lane, nullptr);
  task.ops->discard(task);
  deliver(lane, task, reason, nullptr);
  settle(lane, weight, false);
}

void leave_overrun(Watched& watched) noexcept {
  if (watched.owners.fetch_sub(1) != 1) {
    return;
  }
  LaneCore& lane = *watched.lane;
  const int weight = Label::of(watched).weight();
  if (FutureState* state = future_of(*watched.task)) {
    leave(*state);
  } else {
    free_record(watched.task, watched.task->ops->lines);
  }
  watched.destroy();
  settle(lane, weight, false);
}

void settle(LaneCore& lane, int weight, bool is_permit) noexcept {
  const HazardPointer hazard(ThreadContext::find(), &lane.host);
  if (is_permit) {
    lane.ledger.settle_grant(weight);
  } else {
    lane.ledger.settle_tasks(weight);
  }
  lane.tell_drainers();
}

}  // namespace bulkhead::detail
