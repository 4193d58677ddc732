#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"
#include "platform/thread.hpp"
#include "waiting/event_count.hpp"

#include <bulkhead/options.hpp>

#include <deque>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace bulkhead::detail {

/// Starts and joins an executor's worker threads.
class WorkerThreads {
 public:
  /// Makes the `Worker` of each thread, and starts none.
  WorkerThreads(Runtime& runtime, Lanes lanes, const Options& options);

  /// Returns when every worker is set up and has run its start hook. `options_of(lane)` gives a
  /// lane's options. If it throws, the caller must still stop the runtime's threads and `join`.
  void start(const std::string& executor, std::optional<std::size_t> shared_stack_size,
             const std::function<const LaneOptions&(std::size_t)>& options_of);

  /// Once the runtime stops its threads.
  void join() noexcept;

  std::deque<Worker>& workers() noexcept { return workers_; }

 private:
  void run(Worker& worker, std::span<const int> affinity) noexcept;
  void report_start(std::exception_ptr failure) noexcept;

  Runtime& runtime_;
  Lanes lanes_;
  std::function<void(const WorkerInfo&)> on_start_;
  std::function<void(const WorkerInfo&)> on_stop_;
  ArenaPool arena_pool_;
  std::deque<Worker> workers_;
  std::vector<std::vector<Arena*>> arenas_;  // Of each lane's own workers.
  std::deque<Thread> threads_;

  EventCount all_reported_;
  Atomic<std::size_t> reports_;
  Mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace bulkhead::detail
