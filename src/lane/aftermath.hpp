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
  /// For the timekeeper, which hands them to the notifier. They are all `Watched`.
  TaskList& ended() noexcept { return ended_; }

 private:
  friend class Section;

  void finish_all() noexcept;
  void finish_one(Task& task) noexcept;

  LaneCore& lane_;
  TaskList ended_;
  Reason plain_reason_ = Reason::none;
};

/// A permit's callback puts off the callbacks of the permits that it grants. Call this before
/// blocking, because they hold slots.
void finish_deferred_grants() noexcept;

}  // namespace bulkhead::detail
