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

TaskControl::Owner TaskControl::make() {
  Owner control(new (allocate_record(lines_of<TaskControl>)) TaskControl);
  control->lines = lines_of<TaskControl>;
  return control;
}

TaskControl::Owner DetailedControl::make(std::string_view key, const TaskOptions& options) {
  assert(key.size() <= max_key_bytes);
  const std::size_t lines = lines_for(sizeof(DetailedControl) + key.size());
  auto* task = new (allocate_record(lines)) DetailedControl;
  task->lines = static_cast<std::uint8_t>(lines);
  task->key_size =
      static_cast<std::uint8_t>(key.copy(reinterpret_cast<char*>(task + 1), key.size()));
  task->label = options.label;
  task->has_bytes = options.bytes > 0;
  task->priority = options.priority;
  task->has_strand = options.strand.has_value();
  task->strand = options.strand.value_or(0);
  return Owner(task);
}

bool TaskControl::outlives_grant() noexcept {
  const DetailedControl* task = DetailedControl::from(this);
  return has_run_limit() || (task != nullptr && (task->is_fair || task->has_bytes));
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
  free_record(this, lines);
}

Reason TaskControl::too_late(const Clock& clock) const noexcept {
  if (cancelled.load() || (extras != nullptr && extras->token.stop_requested())) {
    return Reason::cancelled;
  }
  return clock.has_passed(start_by) ? Reason::expired : Reason::none;
}

}  // namespace bulkhead::detail
