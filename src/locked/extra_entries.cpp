// The entries that the holder of a lane's lock puts in the ring itself: delayed tasks and
// continuations.
//
// A delayed task waits outside the ring, where it would hold up those behind it. The lane gives its
// submitters one place fewer meanwhile, so they and the workers still need no lock.

#include "locked/locked_queue.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace bulkhead::detail {

void LockedQueue::announce_places() noexcept {
  LaneLimits limits = queue_.limits();
  limits.places = capacity_ - std::min(capacity_, delayed_count_);
  gate_.announce_limits(limits);
}

bool LockedQueue::try_delay(TaskControl& control, Nanos due) noexcept {
  ++delayed_count_;
  announce_places();
  if (queue_.read().pending + delayed_count_ >
      capacity_) {  // A submitter has just taken the place.
    --delayed_count_;
    announce_places();
    return false;
  }
  gate_.set_delayed(delayed_count_, false);
  control.list = TaskControl::List::delayed;
  delayed_.push(control);
  due = std::min({due, control.start_by, never - 1});
  timers_.schedule(control, due);
  alarm_by_ = std::min(alarm_by_, due);
  return true;
}

void LockedQueue::end_delay(TaskControl& control, bool is_to_be_dropped) noexcept {
  assert(control.list == TaskControl::List::delayed && delayed_count_ > 0);
  const TaskHeader header = TaskHeader::of(control);
  TimerWheel::cancel(control);
  delayed_.remove(control);
  control.list = TaskControl::List::none;
  gate_.set_delayed(--delayed_count_, true);
  const int step = is_fair() ? LaneQueue::waiting_step : header.weight();  // It keeps its place.
  const Place place = gate_.push(control, step);
  gate_.set_delayed(delayed_count_, false);
  announce_places();
  metrics_.note_place(place, header);

  const std::uint64_t ticket = place.sum_before + step;
  if (control.extras != nullptr) {
    control.extras->ticket.store(ticket);
  }
  // A task from when the lane was fair must still reach its key, so no worker may take it directly.
  if (is_to_be_dropped || control.is_permit || is_fair() || as_fair(&control) != nullptr) {
    while (lead(ticket, gate_.pulled_sum()) > 0 && pull(is_to_be_dropped ? &control : nullptr)) {
    }
  } else {
    alarm_by_ = std::min(alarm_by_, alarm_time(clock_.coarse(), control.start_by));
  }
}

std::size_t LockedQueue::end_delays(Reason reason) noexcept {
  const Nanos time = clock_.now();
  std::size_t dropped = 0;
  while (TaskControl* control = TaskControl::from(delayed_.front())) {
    if (timers_.is_due(*control, time)) {
      end_delay(*control, false);
    } else {
      drop_queued(*control, reason);
      ++dropped;
    }
  }
  return dropped;
}

void LockedQueue::push_past_bounds(Task& entry) noexcept {
  gate_.push(entry, TaskHeader::of(entry).weight());
  pull_all();
}

}  // namespace bulkhead::detail
