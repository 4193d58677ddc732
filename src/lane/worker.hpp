#pragma once

#include "memory/thread_context.hpp"
#include "platform/sync.hpp"
#include "workers/arena.hpp"

#include <cstdint>
#include <exception>

namespace bulkhead::detail {

class LaneCore;

/// One worker thread, as the tasks that it runs and the readers of stats see it. Only that thread
/// writes these fields, unless one says otherwise.
struct alignas(2 * cache_line) Worker {
  static constexpr Nanos idle = 0;
  static constexpr Nanos not_timed = 1;

  [[nodiscard]] bool is_shared() const noexcept { return index < 0; }

  /// The worker whose task it is running, or helping with.
  [[nodiscard]] const Worker& leader() const noexcept {
    return arena.leader() != nullptr ? arena.leader()->worker() : *this;
  }

  Atomic<std::uint64_t> tasks;  ///< How many it has started.
  Atomic<Nanos> running_since;  ///< Or one of the two values above.
  Atomic<LaneCore*> lane;       ///< The one that it serves, or served last.
  ThreadContext* context = nullptr;
  std::uint64_t unsettled = 0;  ///< Weight that it has taken and not yet entered in the ledger.
  int held = 0;  ///< Slots of its task. The timekeeper may take them, under the lane's lock.
  const Task* running = nullptr;  ///< Its task, if somebody could wait for that without a limit.
  int index = -1;        ///< Among its lane's own workers, spares last. A shared worker has none.
  Atomic<bool> waiting;  ///< Blocked on a future or for room, of its own executor.
  // Of its last timed task.
  Nanos last_run_time = 0;
  Nanos last_end = 0;
  std::exception_ptr thrown;  ///< On its way out of the handler that caught it.
  Arena arena{*this};
};

}  // namespace bulkhead::detail
