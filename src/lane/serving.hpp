#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"
#include "queue/label.hpp"

#include <cstddef>
#include <exception>

// How a worker takes a lane's tasks and runs them.
namespace bulkhead::detail {

bool free_and_take_locked(LaneCore& lane, const Worker& worker, int weight, Entry& entry) noexcept;
void free_slots(LaneCore& lane, int weight) noexcept;

/// Runs any task to its end and tells its owner. Returns the weight that the caller has yet to
/// free: a posted task that went well has no owner to tell, so its slots can be freed in the step
/// that takes the next task.
int execute(LaneCore& lane, Worker& worker, Entry entry) noexcept;
/// Ends a task whose body threw and whose captures are still alive.
void fail(LaneCore& lane, Task& task, std::exception_ptr thrown) noexcept;

/// Frees `weight` and takes the oldest task that holds its slots, if there is one.
[[gnu::always_inline]] inline bool free_and_take(LaneCore& lane, const Worker& worker, int weight,
                                                 Entry& entry, bool& contended) noexcept {
  const LaneQueue::Step step = lane.queue.free_and_take(weight, entry, contended);
  if (step == LaneQueue::Step::needs_lock) [[unlikely]] {
    return free_and_take_locked(lane, worker, weight, entry);
  }
  lane.room.notify();
  return step == LaneQueue::Step::took;
}

/// As `execute`, with a short way for a posted task of weight 1 that is not timed.
[[gnu::always_inline]] inline int run_entry(LaneCore& lane, Worker& worker,
                                            const Entry& entry) noexcept {
  Task& task = *entry.task;
  const TaskOps& ops = *task.ops;
  worker.held = entry.weight;
  worker.unsettled += entry.weight;
  if (ops.run == nullptr || ops.destroy_result != nullptr || !Label::of(task).is_bare()) {
    return execute(lane, worker, entry);
  }
  std::exception_ptr thrown;
  try {
    ops.run(task, nullptr);
    worker.context->free(&task, ops.lines);
    return 1;
  } catch (...) {
    thrown = std::current_exception();
  }
  worker.held = 0;
  fail(lane, task, std::move(thrown));
  return 0;
}

/// Runs `entry` and the tasks after it, while there are any and `carry_on(count, contended)`.
/// Returns how many it ran. If it stops early, the caller must see to what is left.
template <class CarryOn>
[[gnu::always_inline]] inline std::size_t serve(LaneCore& lane, Worker& worker, Entry entry,
                                                CarryOn carry_on) noexcept {
  worker.running_since.store(Worker::not_timed, relaxed);
  std::size_t count = 0;
  for (bool contended = false;;) {
    lane.offer_work(FairShare::Line::backlog);  // This task may block, and must strand no other.
    worker.tasks.store(worker.tasks.load(relaxed) + 1, relaxed);
    const int to_free = run_entry(lane, worker, entry);
    worker.held = 0;
    if (!carry_on(++count, std::exchange(contended, false))) {
      free_slots(lane, to_free);
      break;
    }
    if (!free_and_take(lane, worker, to_free, entry, contended)) {
      break;
    }
  }
  worker.running_since.store(Worker::idle, relaxed);
  // Only now: while it had another task to run, the lane was not quiet anyway.
  lane.ledger.settle_tasks(std::exchange(worker.unsettled, 0));
  lane.tell_drainers();
  return count;
}

}  // namespace bulkhead::detail
