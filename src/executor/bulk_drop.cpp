#include "executor/bulk_drop.hpp"

#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "results/trampoline.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

namespace bulkhead::detail {
namespace {

// Longer than a preemption mostly is, because callers expect the callbacks to have run on return.
constexpr Nanos stall_check_interval = 10 * millisecond;
// A caller that finishes fewer tasks between two looks is kept by slow user code.
constexpr std::uint64_t fewest_steps = 16;

}  // namespace

BulkDrop::BulkDrop(Lanes lanes, TimerThread& timers) noexcept
    : lanes_(lanes), watchdog_(timers, [this](Nanos time) { return watch(time); }) {}

void BulkDrop::finish(std::vector<TaskList>& ended) noexcept {
  const auto has_entries = [](const TaskList& list) { return !list.empty(); };
  if (CurrentTask::lane() != nullptr || would_postpone() ||
      std::ranges::count_if(ended, has_entries) <= 1) {
    // At most one lane's code runs on this thread, and that comes last.
    for (const bool runs_here : {false, true}) {
      for (const auto& lane : lanes_) {
        if (CurrentTask::may_run_code_of(*lane) == runs_here) {
          EndedTasks(*lane).list() = std::move(ended[lane->spec().index]);
        }
      }
    }
    return;
  }

  Batch batch{ended};
  for (const auto& lane : lanes_) {
    announce_all(*lane, ended[lane->spec().index]);
  }
  {
    const std::lock_guard lock(mutex_);
    batch.next = std::exchange(batches_, &batch);
  }
  watchdog_.arm(lanes_.front()->clock().now() + stall_check_interval);
  for (const bool with_callbacks : {false, true}) {
    for (const auto& lane : lanes_) {
      take_steps(batch, *lane, with_callbacks);
    }
  }
  const std::lock_guard lock(mutex_);
  Batch** link = &batches_;
  while (*link != &batch) {
    link = &(*link)->next;
  }
  *link = batch.next;
}

void BulkDrop::take_steps(Batch& batch, LaneState& lane, bool with_callbacks) noexcept {
  std::unique_lock lock(mutex_);
  TaskList own = std::move(batch.ended[lane.spec().index]);
  lock.unlock();
  TaskList left;
  while (Task* entry = own.pop()) {
    const NextStep step = TaskHeader::of(*entry).next_step();
    if ((!with_callbacks && step != NextStep::release) || take_step(lane, *entry)) {
      left.push(*entry);
    }
    batch.steps.store(batch.steps.load(relaxed) + 1, relaxed);
  }
  lock.lock();
  batch.ended[lane.spec().index] = std::move(left);
}

Nanos BulkDrop::watch(Nanos time) noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  for (Batch* batch = lock ? batches_ : nullptr; batch != nullptr; batch = batch->next) {
    const std::uint64_t steps = batch->steps.load(relaxed);
    if (steps - std::exchange(batch->seen_steps, steps) < fewest_steps && batch->was_seen) {
      for (const auto& lane : lanes_) {
        queue_callbacks(*lane, batch->ended[lane->spec().index]);
      }
    }
    batch->was_seen = true;
  }
  return lock && batches_ == nullptr ? never : time + stall_check_interval;
}

}  // namespace bulkhead::detail
