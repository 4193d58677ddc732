#pragma once

#include "fair/key_counters.hpp"
#include "fair/sorted_queue.hpp"
#include "platform/sync.hpp"
#include "queue/task_header.hpp"
#include "queue/task_list.hpp"
#include "results/task_name.hpp"
#include "time/timer_wheel.hpp"

#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/task_options.hpp>

#include <algorithm>
#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

namespace bulkhead::detail {

class LaneState;
class Worker;
struct KeyState;
struct StrandState;
struct TaskControl;

/// Tells a task's lane that its stop token was stopped. `lane/cancel.cpp` defines it.
struct CancelTask {
  TaskControl* control;
  void operator()() const noexcept;
};

/// What only some tasks need, in a record of its own. It is a list entry so that it can go to a
/// callback thread, to stop the task's token there while the task runs on or ends.
struct TaskExtras : Task {
  static constexpr TaskOps marker{};

  TaskExtras() noexcept : Task(marker) {}
  /// For each owner. The last destroys it, which runs user code: the context's destructor.
  void release() noexcept;

  Atomic<int> owners{1};
  Atomic<bool> has_ticket;
  /// The queue's sum at which the submitter last tried to publish the task: see `cancel.cpp`.
  Atomic<std::uint64_t> ticket;
  std::stop_source source{std::nostopstate};  ///< Of the token that the body gets.
  std::stop_token token;                      ///< A copy of `TaskOptions::stop`.
  std::any context;
  std::shared_ptr<void> lane_owner;  ///< For a permit with a time limit, which may outlive it.
  std::optional<std::stop_callback<CancelTask>> on_stop;
};

/// A task control block. It stands in the queue for a task that is not plain, or for a permit that
/// waits. Once it is published, what is not atomic changes only under the lane's lock, or on the
/// one thread that took it out of the queue.
struct TaskControl : Timer, Removable {
  /// Which of the locked queue's lists it is in.
  enum class List : std::uint8_t { none, delayed, waiting, ready, stoppable };

  struct Release {
    void operator()(TaskControl* control) const noexcept { control->release(); }
  };
  using Owner = std::unique_ptr<TaskControl, Release>;

  static TaskControl* from(Task* entry) noexcept {
    return static_cast<TaskControl*>(Removable::from(entry));
  }
  /// These two throw `std::bad_alloc`.
  static Owner make();
  TaskExtras& add_extras();

  /// For each owner. True for the last, who must then `destroy` it.
  bool leave() noexcept { return owners.load() == 1 || owners.fetch_sub(1) == 1; }
  /// It may run user code: the context's destructor.
  void destroy() noexcept;
  void release() noexcept {
    if (leave()) {
      destroy();
    }
  }

  [[nodiscard]] bool is_queued() const noexcept {
    return list != List::none && list != List::stoppable;
  }
  /// Whether a permit needs it until it is released.
  [[nodiscard]] bool outlives_grant() noexcept;
  [[nodiscard]] bool has_token() const noexcept {
    return extras != nullptr && extras->source.stop_possible();
  }
  [[nodiscard]] const std::any* context() const noexcept {
    return extras != nullptr ? &extras->context : nullptr;
  }
  /// After this, `TaskOptions::stop` has no effect. It waits for a cancellation that is under way.
  void ignore_stop() const noexcept {
    if (extras != nullptr) {
      extras->on_stop.reset();
    }
  }
  /// Why it may no longer start, if it may not.
  [[nodiscard]] Reason too_late(const Clock& clock) const noexcept;

  [[nodiscard]] bool has_run_limit() const noexcept {
    return timeout != never || deadline != never;
  }
  /// When it times out, if it starts now.
  [[nodiscard]] Nanos run_limit(const Clock& clock) const noexcept {
    return timeout != never ? std::min(deadline, after(clock.now(), timeout)) : deadline;
  }

  Atomic<bool> cancelled;
  Atomic<std::uint8_t> owners{1};  ///< Two while its callback may run beside its body or permit.
  List list = List::none;
  // These three are fixed before it is published.
  bool is_permit : 1 = false;
  bool joins : 1 = false;
  std::uint8_t lines : 4 = 0;     ///< Of its record.
  bool has_report = true;         ///< Once its future is ready: a callback or `on_error` is due.
  bool overran = false;           ///< Its time ran out after it had started.
  bool freed_slots = false;       ///< When it overran, for a spare worker.
  std::uint8_t budget_class = 0;  ///< For `DeadlineMargins`, if it waited before it started.

  Task* task = nullptr;  ///< The user's task, or the permit's future if it has one.
  LaneState* lane = nullptr;
  TaskExtras* extras = nullptr;
  Worker* worker = nullptr;  ///< While it runs with a time limit.
  Nanos start_by = never;
  Nanos timeout = never;
  Nanos deadline = never;
};

/// The control block of a task that has a key to keep, a label, bytes or a place in a fair lane.
/// The key's bytes follow it in its record.
struct DetailedControl : TaskControl {
  static DetailedControl* from(TaskControl* control) noexcept {
    return control != nullptr && control->lines > lines_of<TaskControl>
               ? static_cast<DetailedControl*>(control)
               : nullptr;
  }
  /// Throws `std::bad_alloc`.
  static Owner make(std::string_view key, const TaskOptions& options);

  [[nodiscard]] std::string_view key() const noexcept {
    return {reinterpret_cast<const char*>(this + 1), key_size};
  }
  [[nodiscard]] bool goes_before(const DetailedControl& other) const noexcept {
    return priority != other.priority ? priority > other.priority : ticket < other.ticket;
  }
  /// Tells submitters whether it is delayed or behind its strand's head.
  void set_ineligible(KeyCounters& counters, bool value) noexcept {
    if (is_ineligible != value) {
      is_ineligible = value;
      counters.add_ineligible(cell, value ? 1 : -1);
    }
  }
  /// Takes it off the counts of its key and its strand.
  void uncount(KeyCounters& counters) noexcept {
    set_ineligible(counters, false);
    counters.remove(strand_cell, 0);
    counters.remove(cell, is_counted_as_held ? TaskHeader::of(*this).weight() : 0);
  }

  const char* label = nullptr;
  std::uint64_t bytes = 0;  ///< That it has of the lane's budget now.
  std::uint64_t strand = 0;
  std::uint64_t key_hash = 0;
  // Under the lane's lock, once it has left the ring.
  KeyState* key_state = nullptr;
  StrandState* strand_state = nullptr;
  SortedLinks<DetailedControl> links;
  std::uint64_t ticket = 0;  ///< Its place in the order of submission.
  std::uint32_t epoch = 0;

  KeyCounters::Cell cell = KeyCounters::no_cell;
  KeyCounters::Cell strand_cell = KeyCounters::no_cell;
  int priority = 0;
  std::uint8_t key_size = 0;
  bool has_strand : 1 = false;
  bool has_bytes : 1 = false;
  bool is_fair : 1 = false;  ///< Its lane was fair when it was published.
  bool is_counted_as_held = false;
  bool is_ineligible = false;
  bool is_in_heap = false;
};

/// `control` may be null.
inline TaskName name_of(TaskControl* control) noexcept {
  const DetailedControl* task = DetailedControl::from(control);
  return task != nullptr ? TaskName{task->key(), task->label} : TaskName{};
}

/// Null unless it is the control block of a task in a fair lane.
inline DetailedControl* as_fair(TaskControl* control) noexcept {
  DetailedControl* task = DetailedControl::from(control);
  return task != nullptr && task->is_fair ? task : nullptr;
}

/// The user's task that a queue entry stands for.
inline Task* users_task(Task& entry) noexcept {
  const TaskControl* control = TaskControl::from(&entry);
  return control != nullptr ? control->task : &entry;
}

/// When a lane's alarm should fire for a timer that is set at `time`.
///
/// It is early, so that a long queue has been scanned by the time that anything is due, and so that
/// a task which ends in good time leaves no alarm set for an hour.
constexpr Nanos alarm_time(Nanos time, Nanos due) noexcept {
  constexpr Nanos longest_notice = 100 * millisecond;
  if (due == never) {
    return never;
  }
  return due <= time ? time : time + std::min((due - time) / 2, longest_notice);
}

}  // namespace bulkhead::detail
