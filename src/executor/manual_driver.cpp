#include "executor/manual_driver.hpp"

#include "lane/current_task.hpp"
#include "lane/run.hpp"
#include "memory/thread_context.hpp"

#include <algorithm>

namespace bulkhead::detail {

bool ManualDriver::catch_up() noexcept {
  bool has_acted = false;
  while (runtime_.callback_pool().serve_one_here() ||
         runtime_.timers().fire_one_here(runtime_.clock().now())) {
    has_acted = true;
  }
  if (finish_ && !CurrentTask::is_inside(runtime_)) {
    std::exchange(finish_, nullptr)();
  }
  return has_acted;
}

// A task that waits drives the executor from inside, and keeps its worker meanwhile.
Worker* ManualDriver::free_worker(LaneState& lane) noexcept {
  const auto found = std::ranges::find_if(workers_, [&](const Worker& worker) {
    const bool may_serve =
        worker.is_shared() ? lane.workers().borrows()
                           : worker.home() == &lane && lane.workers().is_on_duty(worker.index());
    return may_serve && worker.activity().read().kind == Activity::Kind::idle;
  });
  return found != workers_.end() ? &*found : nullptr;
}

bool ManualDriver::run_one() noexcept {
  catch_up();
  for (std::size_t tried = 0; tried < lanes_.size() && ThreadContext::find() != nullptr; ++tried) {
    LaneState& lane = *lanes_[next_lane_++ % lanes_.size()];
    Worker* worker = lane.queue().has_runnable() ? free_worker(lane) : nullptr;
    if (worker == nullptr) {
      continue;
    }
    std::size_t count = 0;
    {
      const CurrentTask scope(runtime_, &lane, worker);
      worker->activity().set_thread();
      worker->activity().set_lane(lane.spec().index);
      count = run_tasks(lane, *worker, [](std::size_t, bool) { return false; });
    }
    tried = catch_up() ? 0 : tried;
    if (count > 0) {
      return true;
    }
  }
  return false;
}

void ManualDriver::advance_to(Nanos time) noexcept {
  for (catch_up(); runtime_.clock().now() < time; catch_up()) {
    runtime_.set_time(std::clamp(runtime_.timers().next_due(), runtime_.clock().now() + 1, time));
  }
}

bool ManualDriver::step(Nanos until) noexcept {
  if (catch_up() || run_one()) {
    return true;
  }
  const Nanos next = std::min(runtime_.timers().next_due(), until);
  const bool can_wait = next < never / 2;  // The clock must stay clear of overflow.
  if (can_wait) {
    advance_to(std::max(next, runtime_.clock().now() + 1));
  }
  return can_wait;
}

}  // namespace bulkhead::detail
