#include "locked/task_control.hpp"

#include <cassert>
#include <new>

namespace bulkhead::detail {

void TaskExtras::release() noexcept {
  if (owners.load() != 1 && owners.fetch_sub(1) != 1) {
    return;
  }
  if (tsan::is_outside()) {
    // It cannot see this library drop a stop state's last reference, and would report the free.
    const tsan::Blind blind;
    token = {};
    source = std::stop_source(std::nostopstate);
  }
  this->~TaskExtras();
  free_record(this, lines_of<TaskExtras>);
}

TaskControl::Owner TaskControl::make(LaneState& lane, Task* task) {
  Owner control(new (allocate_record(lines_of<TaskControl>)) TaskControl);
  control->lane = &lane;
  control->task = task;
  return control;
}

TaskExtras& TaskControl::add_extras() {
  if (extras == nullptr) {
    extras = new (allocate_record(lines_of<TaskExtras>)) TaskExtras;
  }
  return *extras;
}

void TaskControl::destroy() noexcept {
  ignore_stop();
  assert(list == List::none && !scheduled());
  if (extras != nullptr) {
    extras->release();
  }
  free_record(this, lines_of<TaskControl>);
}

Reason TaskControl::too_late(const Clock& clock) const noexcept {
  if (cancelled.load()) {
    return Reason::cancelled;
  }
  return clock.has_passed(start_by) ? Reason::expired : Reason::none;
}

}  // namespace bulkhead::detail
