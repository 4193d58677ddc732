#pragma once

#include "lane/lane_core.hpp"
#include "lane/watched.hpp"
#include "results/promise.hpp"

#include <cstdint>
#include <exception>
#include <utility>

// The last steps of a task, once it is counted and its slots are free. Unless one says otherwise
// they run user code, so the lane's lock must not be held.
namespace bulkhead::detail {

/// Tells a task's owner its outcome and gives up its record. Its captures are already destroyed.
[[gnu::always_inline]] inline void deliver(LaneCore& lane, Task& task, Reason reason,
                                           std::exception_ptr thrown) noexcept {
  // The user code below may take long, and other tasks may hold the slots that this one freed.
  const auto before_user_code = [&] { lane.offer_work(FairShare::Line::backlog); };
  FutureState* state = future_of(task);
  if (state == nullptr) {
    free_record(&task, task.ops->lines);
    if (reason != Reason::none) {
      before_user_code();
      lane.sink->report(reason, std::move(thrown));
    }
    return;
  }
  if (reason != Reason::none) {
    state->thrown = std::move(thrown);
    set_failure(*state, reason, *lane.sink);
  }
  if (const std::uint32_t before = announce(*state, phase::task_left); has_follow_up(before)) {
    before_user_code();
    follow_up(*state, before);
  }
}

/// Makes a dropped task's future ready ahead of `finish`. It runs no user code.
void announce_drop(Watched& watched) noexcept;

/// Does all that is left for an entry that was dropped, granted as a permit, or timed out.
void finish(Watched& watched) noexcept;
void finish_plain(LaneCore& lane, Task& task, Reason reason) noexcept;

/// For each of the two owners of a task that overran. The second settles it.
void leave_overrun(Watched& watched) noexcept;

/// For a thread that is not one of the lane's workers. The executor may be gone on return.
void settle(LaneCore& lane, int weight, bool is_permit) noexcept;

}  // namespace bulkhead::detail
