#pragma once

#include "lane/complete.hpp"
#include "lane/inherited.hpp"
#include "lane/lane_state.hpp"
#include "lane/worker.hpp"
#include "memory/thread_context.hpp"

#include <cstddef>
#include <cstdint>
#include <exception>

// How a worker takes a lane's tasks and runs them.
namespace bulkhead::detail {

/// The weight that a task has left its worker to deal with.
struct Remainder {
  int to_free = 0;
  int to_settle = 0;
};

/// Runs any entry to its end.
Remainder run_entry(LaneState& lane, Worker& worker, Entry entry) noexcept;
/// Ends a task of weight 1 whose body threw, and whose captures are still alive.
Remainder end_thrown(LaneState& lane, Worker& worker, Task& task,
                     std::exception_ptr thrown) noexcept;
/// How many helpers a task may have: only workers that the lane's other slots cannot need, so that
/// helping never holds a task back.
int helper_seats(LaneState& lane, const Worker& worker, int weight) noexcept;
bool free_and_take_locked(LaneState& lane, Worker& worker, int weight, Entry& entry) noexcept;

/// Frees `weight` and takes the oldest task that holds its slots, if there is one.
[[gnu::always_inline]] inline bool free_and_take(LaneState& lane, Worker& worker, int weight,
                                                 Entry& entry, bool& contended) noexcept {
  const LaneQueue::Step step = lane.queue().free_and_take(weight, entry, contended);
  if (step == LaneQueue::Step::needs_lock) [[unlikely]] {
    return free_and_take_locked(lane, worker, weight, entry);
  }
  lane.room_waiters().notify();
  return step == LaneQueue::Step::took;
}

/// As `run_entry`, for a posted task of weight 1 that is not timed. If it goes well, there is
/// nothing to count and nobody to tell.
[[gnu::always_inline]] inline Remainder run_plain(LaneState& lane, Worker& worker,
                                                  ThreadContext& context, Task& task) noexcept {
  const TaskOps& ops = *task.ops;
  std::exception_ptr thrown;
  worker.begin_task(nullptr, 1);
  try {
    ops.run(task, nullptr);
    exit_if_inherited(lane.runtime());
    worker.end_task();
    context.free(&task, ops.lines);
    return {1, 1};
  } catch (...) {
    thrown = std::current_exception();
  }
  return end_thrown(lane, worker, task, std::move(thrown));
}

/// Runs the lane's tasks while any holds its slots and `carry_on(count, contended)` says so, and
/// gives how many it ran. `contended` means that another worker got in the way of taking the last
/// one. If it stops early, the caller must wake a worker for what is left.
template <class CarryOn>
[[gnu::always_inline]] inline std::size_t run_tasks(LaneState& lane, Worker& worker,
                                                    CarryOn carry_on) noexcept {
  ThreadContext& context = *ThreadContext::existing();
  std::size_t count = 0;
  std::uint64_t to_settle = 0;
  Entry entry;
  Remainder left;
  bool was_weighted = false;
  for (bool contended = false; free_and_take(lane, worker, left.to_free, entry, contended);
       contended = false) {
    lane.workers().wake(Demand::backlog);  // This task may block, and must strand no other.
    if (std::exchange(was_weighted, entry.weight > 1)) [[unlikely]] {
      worker.arena().run_leftovers(helper_seats(lane, worker, entry.weight));
    }
    Task& task = *entry.task;
    const bool is_plain = TaskHeader::of(task).is_zero() && task.ops->run != nullptr &&
                          task.ops->destroy_result == nullptr;
    left = is_plain ? run_plain(lane, worker, context, task) : run_entry(lane, worker, entry);
    to_settle += left.to_settle;
    if (!carry_on(++count, contended)) {
      free_slots(lane, worker, left.to_free);
      break;
    }
  }
  if (was_weighted) {
    worker.arena().run_leftovers(0);
  }
  worker.activity().begin(Activity::Kind::idle);
  if (to_settle >
      0) {  // Only now: while it had another task to run, the lane was not drained anyway.
    lane.quiescence().settle_tasks(to_settle);
  }
  return count;
}

}  // namespace bulkhead::detail
