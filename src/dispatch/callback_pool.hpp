#pragma once

#include "metrics/activity.hpp"
#include "platform/index_set.hpp"
#include "platform/sync.hpp"
#include "platform/thread.hpp"
#include "time/timer_thread.hpp"
#include "waiting/event_count.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

namespace bulkhead::detail {

/// The threads that run a lane's user code when none of that lane's workers is there to do it.
///
/// One thread is always there, and serves the lanes in turn, an entry at a time. If user code keeps
/// every thread while other work waits, a watchdog starts relief threads: at most two for each lane
/// that keeps one. They end when they are idle.
///
/// Scheduling a lane takes no lock, because its caller may be a starved background worker.
class CallbackPool {
 public:
  static constexpr std::size_t most_relief_threads = 512;

  /// Runs one entry of a lane, and schedules the lane again if it has more.
  using Serve = std::function<void(std::size_t lane, Activity&)>;
  /// Starts a thread with that body in the given place. Throws if the system refuses.
  using Launch = std::function<void(std::optional<Thread>&, std::function<void()>)>;

  CallbackPool(std::size_t lanes, TimerThread& timers);

  /// Starts the first thread, unless `launch` is empty. Throws what `launch` throws.
  void start(Serve serve, Launch launch);
  /// Serves what is scheduled, then joins the threads, except for the caller's own.
  void stop() noexcept;

  /// Some thread will serve the lane, and see what the caller did before.
  void schedule(std::size_t lane) noexcept;

  /// Once only. A thread calls `job` and then ends without touching the pool, which `job` may
  /// destroy.
  void run_last(std::function<void()> job) noexcept;

  /// In place of the threads: serves one lane on the caller's. False if none is scheduled.
  bool serve_one_here() noexcept;

  template <class Visitor>
  void for_each_activity(Visitor visit) {
    visit(callers_activity_);
    const std::lock_guard lock(mutex_);
    for (const Runner& runner : runners_) {
      visit(runner.activity);
    }
  }

 private:
  struct Runner {
    Activity activity;
    std::optional<Thread> thread;
  };
  using Runners = std::list<Runner>;

  void add_thread();
  void run(Runners::iterator self, bool is_relief) noexcept;
  void call_for_help() noexcept;
  void retire(Runners::iterator self) noexcept;
  std::size_t count_occupied_lanes() noexcept;
  Nanos watch(Nanos time) noexcept;

  const std::size_t lanes_;  // As a member of `scheduled_`, it stands for `last_job_`.
  IndexSet scheduled_;
  EventCount work_arrived_;
  Atomic<std::size_t> busy_;  // Threads that are serving a lane.
  Atomic<std::uint64_t> served_;
  Atomic<bool> stopping_;
  Atomic<bool> has_last_job_;
  Serve serve_;
  Launch launch_;
  std::function<void()> last_job_;
  Alarm watchdog_;
  Activity callers_activity_;

  // Only the pool's threads, the timer thread and readers of stats take it, never around user code.
  Mutex mutex_;
  Runners runners_;
  Runners retired_;    // The last relief thread to end, for the next one to join.
  IndexSet occupied_;  // Scratch for the watchdog.
  std::uint64_t seen_served_ = 0;
};

}  // namespace bulkhead::detail
