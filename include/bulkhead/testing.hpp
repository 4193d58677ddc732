#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/executor.hpp>
#include <bulkhead/time.hpp>

#include <chrono>
#include <cstddef>

namespace bulkhead {

/// An `Executor` for tests. It has the same options and runs the same admission, fairness, overload
/// and timer code, but it has no thread, and a clock of its own. The same calls always give the
/// same result. One thread uses it at a time. The worker hooks are not called.
///
/// A task takes no time, unless it calls `advance`. A call that waits, such as `Future::get`,
/// `drain`, `shutdown` or the destructor, runs tasks and moves the clock until its wait is over. If
/// neither could end the wait, it throws `would_deadlock`.
class BULKHEAD_API ManualExecutor : public Executor {
  enum class DefaultOptions {};

 public:
  explicit ManualExecutor(const Options& options = {});
  /// Lets `ManualExecutor executor({})` mean the default options, and not a copy.
  explicit ManualExecutor(DefaultOptions /*braces*/) : ManualExecutor() {}

  /// Runs one task that holds its slots, and its callbacks. False if there was none. Lanes take
  /// turns.
  bool run_one();
  /// Runs tasks until none holds its slots, follow-ups included, and gives how many.
  std::size_t run_ready();

  /// Moves the clock. Tasks that expire or time out on the way end at their own times, with their
  /// callbacks, and delayed ones join their queues. It starts no task.
  void advance(Duration length);
  /// The time on its clock, which deadlines must be made from.
  [[nodiscard]] std::chrono::steady_clock::time_point now() const noexcept;
};

}  // namespace bulkhead
