#pragma once

#include <bulkhead/executor.hpp>

#include "load/scenario.hpp"
#include "load/trace.hpp"

#include <chrono>
#include <memory>

namespace bulkhead::cli {

/// An executor, its clock and the bodies of a scenario's tasks, for one run. One thread calls it.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual const Executor& executor() const = 0;
  /// Gives the time on the executor's clock from which the run's times count.
  virtual std::chrono::steady_clock::time_point start() = 0;
  /// Gives the time at which the wait ended, which may be later than `time`.
  virtual Time wait_until(Time time) = 0;
  /// If the task is accepted, `record` has its start, end and reason once `finish` returns.
  virtual Admission submit(Record& record, const TaskOptions& options) = 0;
  /// Lets the tasks go on for the scenario's grace, and then ends those that are left.
  virtual void finish() = 0;
};

/// Real threads in real time.
std::unique_ptr<Backend> threaded_backend(const Scenario& scenario, const Options& options);

/// A `ManualExecutor`, on which each task is a permit that is held for the task's length.
std::unique_ptr<Backend> simulated_backend(const Scenario& scenario, const Options& options);

}  // namespace bulkhead::cli
