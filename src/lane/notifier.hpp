#pragma once

#include "lane/watched.hpp"
#include "platform/sync.hpp"
#include "time/timekeeper.hpp"
#include "waiting/parker.hpp"

namespace bulkhead::detail {

/// Carries what time has ended from the timekeeper, which runs no user code, to a thread that may.
///
/// That thread destroys an expired task's captures and then makes its future ready. If a slow
/// callback holds it up, the timekeeper makes the futures ready without it.
class Notifier final : Timekeeper::Alarm {
 public:
  /// `also_rouse` is where the notifier's thread sleeps when it is ending an abandoned executor.
  Notifier(Timekeeper& timekeeper, Parker& also_rouse) noexcept
      : Alarm(timekeeper), also_rouse_(also_rouse) {}

  /// For the timekeeper. It empties `ended`.
  void hand_over(TaskList& ended, Nanos time) noexcept;

  // For the notifier's thread.
  [[nodiscard]] bool has_work() const noexcept { return has_work_.load(); }
  void serve() noexcept;
  Parker& parker() noexcept { return parker_; }

 private:
  Nanos ring(Nanos time) noexcept override;
  Watched* next() noexcept;

  Parker& also_rouse_;
  Parker parker_;
  Atomic<bool> has_work_;

  Mutex mutex_;  // Only these two threads take it, and never around user code.
  TaskList queue_;
  Watched* first_unannounced_ = nullptr;
  bool serving_ = false;
};

}  // namespace bulkhead::detail
