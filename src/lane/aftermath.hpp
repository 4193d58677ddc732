#pragma once

#include "lane/lane_core.hpp"
#include "queue/task_list.hpp"

namespace bulkhead::detail {

/// What a `Section` has ended, and whose user code must wait until the lock is free. The
/// destructor runs that code, after which the executor may be gone.
class Aftermath {
 public:
  explicit Aftermath(LaneCore& lane) noexcept : lane_(lane) {}
  Aftermath(const Aftermath&) = delete;
  Aftermath& operator=(const Aftermath&) = delete;
  ~Aftermath() {
    if (!empty()) {
      finish_all();
    }
  }

  [[nodiscard]] bool empty() const noexcept { return ended_.empty(); }
  /// Finishes the tasks whose futures a thread may be waiting on, so that no callback delays them.
  void finish_awaited() noexcept;
  TaskList& ended() noexcept { return ended_; }

 private:
  friend class Section;

  void finish_all() noexcept;
  void finish_one(Task& task) noexcept;

  LaneCore& lane_;
  TaskList ended_;
  Reason plain_reason_ = Reason::none;
};

/// Puts off the callbacks of an aftermath's permits, to the end of this thread's outermost such
/// scope.
class DeferredGrants {
 public:
  explicit DeferredGrants(Aftermath& aftermath) noexcept;
  DeferredGrants(const DeferredGrants&) = delete;
  DeferredGrants& operator=(const DeferredGrants&) = delete;
  ~DeferredGrants();

 private:
  TaskList own_;
};

/// Call this before blocking, because the permits whose callbacks were put off hold slots.
void finish_deferred_grants() noexcept;

}  // namespace bulkhead::detail
