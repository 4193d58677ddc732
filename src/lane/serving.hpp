#pragma once

#include "executor/registry.hpp"
#include "lane/lane_core.hpp"
#include "lane/worker.hpp"
#include "queue/label.hpp"
#include "queue/lease.hpp"

#include <algorithm>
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
void fail(LaneCore& lane, Worker& worker, Task& task) noexcept;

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

/// Only workers that the lane's other slots cannot need, so that helping never holds a task back.
inline int helper_seats(const LaneCore& lane, const Worker& worker, int weight) noexcept {
  if (weight == 1 || worker.is_shared()) {
    return 0;
  }
  const int other_slots = static_cast<int>(lane.queue.terms().slots) - weight;
  return std::min(weight, lane.spec.workers - other_slots) - 1;
}

/// Posted, of weight 1 and not timed.
[[gnu::always_inline]] inline bool is_bare(const Task& task) noexcept {
  return Label::of(task).is_bare() && task.ops->run != nullptr &&
         task.ops->destroy_result == nullptr;
}

[[gnu::always_inline]] inline void note_begun(Worker& worker, int weight) noexcept {
  worker.tasks.store(worker.tasks.load(relaxed) + 1, relaxed);
  worker.held = weight;
  worker.unsettled += weight;
}

/// Runs a bare task and frees its record. If it says false, the task is left for `fail`.
[[gnu::always_inline]] inline bool run_bare(Worker& worker, Task& task) noexcept {
  const TaskOps& ops = *task.ops;
  try {
    ops.run(task, nullptr);
  } catch (...) {
    worker.thrown = std::current_exception();
    return false;
  }
  worker.context->free(&task, ops.lines);
  return true;
}

/// As `execute`, for a bare task.
[[gnu::always_inline]] inline int execute_bare(LaneCore& lane, Worker& worker,
                                               Task& task) noexcept {
  const bool returned = run_bare(worker, task);
  exit_if_inherited(lane.host);
  if (returned) [[likely]] {
    return 1;
  }
  fail(lane, worker, task);
  return 0;
}

/// How a worker came by the task that it has just run. A leased one was not timed.
enum class Last : std::uint8_t { ordinary, contended, leased };

/// Where a worker stands between two tasks.
struct Stride {
  std::size_t count = 0;  ///< Of the tasks that it has run.
  int to_free = 0;
  bool goes_on = true;
  Task* taken = nullptr;  ///< One of weight 1 that it has yet to run.
};

/// After a bare task: runs those that follow it under a lease, if it can get one.
template <class CarryOn>
[[gnu::noinline]] Stride serve_leased(LaneCore& lane, Worker& worker, std::size_t count,
                                      CarryOn carry_on) noexcept {
  Lease lease(lane.queue);
  Task* task = tsan::is_outside() ? nullptr : lease.begin();
  if (task == nullptr) {
    return {.count = count, .to_free = 1};
  }
  lane.room.notify();
  lane.offer_work(FairShare::Line::backlog);
  if (!lane.room.empty()) {  // One has just joined the line. A later one recalls the lease.
    lease.end();
  }
  for (; task != nullptr && is_bare(*task); task = lease.next()) {
    note_begun(worker, 1);
    const int to_free = execute_bare(lane, worker, *task);
    if (const bool goes_on = carry_on(++count, Last::leased); !goes_on || to_free == 0)
        [[unlikely]] {
      return {count, to_free, goes_on};
    }
  }
  return {.count = count, .to_free = task == nullptr ? 1 : 0, .taken = task};
}

/// Runs `entry` and the tasks after it, while there are any and `carry_on(count, last)`.
/// Returns how many it ran. If it stops early, the caller must see to what is left.
template <class CarryOn>
[[gnu::always_inline]] inline std::size_t serve(LaneCore& lane, Worker& worker, Entry entry,
                                                CarryOn carry_on) noexcept {
  // So that a lane with a mix of tasks does not keep taking leases that end at once.
  constexpr int run_before_lease = 4;
  worker.running_since.store(Worker::not_timed, relaxed);
  Stride stride;
  int run = 0;
  for (bool contended = false;;) {
    lane.offer_work(FairShare::Line::backlog);  // This task may block, and must strand no other.
    note_begun(worker, entry.weight);
    const bool bare = is_bare(*entry.task);
    const int to_free =
        bare ? execute_bare(lane, worker, *entry.task) : execute(lane, worker, entry);
    run = bare && to_free == 1 && !contended ? run + 1 : 0;
    stride = {stride.count + 1, to_free,
              carry_on(stride.count + 1,
                       std::exchange(contended, false) ? Last::contended : Last::ordinary)};
    if (run >= run_before_lease && stride.goes_on) {
      run = 0;
      if (worker.last_run_time < Patrol::flat_out_gap && lane.room.empty() && has_heavy_fences()) {
        stride = serve_leased(lane, worker, stride.count, carry_on);
      }
    }
    worker.held = 0;
    const bool was_weighted = entry.weight > 1;
    bool has_next = true;
    if (stride.taken != nullptr) {
      entry = {stride.taken, 1};
    } else if (!stride.goes_on) {
      free_slots(lane, stride.to_free);
      has_next = false;
    } else {
      has_next = free_and_take(lane, worker, stride.to_free, entry, contended);
    }
    if (was_weighted) [[unlikely]] {
      worker.arena.run_leftovers(has_next ? helper_seats(lane, worker, entry.weight) : 0);
    }
    if (!has_next) {
      break;
    }
  }
  worker.running_since.store(Worker::idle, relaxed);
  // Only now: while it had another task to run, the lane was not quiet anyway.
  lane.ledger.settle_tasks(std::exchange(worker.unsettled, 0));
  lane.tell_drainers();
  return stride.count;
}

}  // namespace bulkhead::detail
