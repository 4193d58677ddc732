#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"
#include "platform/thread.hpp"

#include <bulkhead/options.hpp>

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace bulkhead::detail {

/// An executor's worker threads.
class Crew {
 public:
  Crew(Host& host, const Options& options);

  /// Returns when every worker is set up and has run its start hook. `options_of(lane)` gives a
  /// lane's options. If it throws, the caller must still stop the host and `join`.
  void start(const std::string& executor, Lanes lanes,
             const std::function<const LaneOptions&(std::size_t)>& options_of);

  /// Once the host is stopping.
  void join(Lanes lanes) noexcept;

  [[nodiscard]] const std::deque<Worker>& workers() const noexcept { return workers_; }

 private:
  /// `set_up` may throw. `loop` runs only if it and the start hook did not.
  template <class SetUp, class Loop>
  void work(Worker& worker, const WorkerInfo& info, std::span<Arena* const> arenas, SetUp set_up,
            Loop loop) noexcept;
  void report(std::exception_ptr failure) noexcept;
  void start_lane(const std::string& executor, LaneCore& lane, const LaneOptions& options,
                  int cpus);

  Host& host_;
  std::function<void(const WorkerInfo&)> on_start_;
  std::function<void(const WorkerInfo&)> on_stop_;
  ArenaPool arena_pool_;
  std::deque<Worker> workers_;
  std::deque<std::vector<Arena*>> arenas_;  // For each lane that has workers.
  std::deque<Thread> threads_;

  Parker reported_;
  Atomic<std::size_t> reports_;
  Mutex mutex_;  // For those who report a failure.
  std::exception_ptr failure_;
};

}  // namespace bulkhead::detail
