#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/lane.hpp>
#include <bulkhead/options.hpp>
#include <bulkhead/stats.hpp>
#include <bulkhead/submitter.hpp>
#include <bulkhead/time.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

/// What was left when a shutdown's grace ran out.
struct ShutdownReport {
  std::size_t dropped = 0;           ///< Tasks that never started.
  std::vector<std::string> stuck{};  ///< Lanes whose tasks were still running.
};

/// A fixed pool of workers, divided into isolated lanes. Every call but the destructor is
/// thread-safe. `Submitter` has the submitting calls.
///
/// `drain`, `drain_for`, `shutdown` and `dispose` throw `would_deadlock` from one of the
/// executor's own tasks or callbacks.
class BULKHEAD_API Executor : public Submitter {
  enum class DefaultOptions {};

 public:
  /// Starts every thread. Throws `std::invalid_argument` for a bad option, `std::system_error` if
  /// the system refuses a thread or a setting, or what a start hook threw.
  explicit Executor(const Options& options = {});
  /// Lets `Executor executor({})` mean the default options, and not a copy.
  explicit Executor(DefaultOptions /*braces*/) : Executor() {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// As `shutdown()`. From one of the executor's own tasks or callbacks it returns at once, and
  /// the threads finish the accepted work by themselves.
  ~Executor();

  /// As given, with a suffix if another live executor has that name.
  [[nodiscard]] const std::string& name() const noexcept;

  /// These throw `std::out_of_range` if there is no such lane.
  [[nodiscard]] Lane lane(std::string_view name) const;
  [[nodiscard]] Lane lane(std::size_t index) const;
  [[nodiscard]] Lane lane_for(Key key) const;

  [[nodiscard]] std::size_t partitions() const noexcept;
  [[nodiscard]] std::size_t lane_count() const noexcept;
  /// Own, spare and shared workers. Two more threads keep time and run callbacks. While a
  /// lane's callback blocks the second, up to two relief threads stand in, and at most 512 in all.
  [[nodiscard]] std::size_t worker_count() const noexcept;
  [[nodiscard]] std::size_t active() const noexcept;
  [[nodiscard]] std::size_t pending() const noexcept;
  /// True only when every lane is full.
  [[nodiscard]] bool is_full() const noexcept;

  /// The counters since construction or the last `reset`. It never blocks a task.
  [[nodiscard]] Stats stats() const;

  /// What its threads are running, oldest first. It returns even while every worker is stuck.
  [[nodiscard]] std::vector<RunningTask> running() const;

  /// Applies every change that needs no new lane or thread: the limits, up to their ceilings,
  /// `share`, `max_wait`, `fair`, `per_key`, `target_wait`, `min_concurrency` and `max_bytes`. It
  /// ignores the hooks. If anything is bad or needs a restart, it throws `InvalidOption` and
  /// changes nothing.
  void reconfigure(const Options& options);

  /// Waits until no lane has a task, callback or permit, follow-ups included. What they wrote is
  /// then visible. The executor stays open.
  void drain() const;
  /// As `drain`. False if the time ran out first.
  bool drain_for(Duration patience) const;

  /// Drops the pending tasks and returns how many. `stats()` starts again, with `accepted` equal to
  /// `active`. The executor stays open, and its exported counters do not go down.
  std::size_t reset();

  /// Refuses outsiders, finishes what was accepted and its follow-ups, and joins the threads. It
  /// does not wait for permits: it drops what only a held permit could unblock. Repeatable.
  void shutdown();
  /// As `shutdown()` until `grace` is over. Then it drops what has not started, asks running tasks
  /// to stop, and returns without waiting for them. The destructor still waits.
  ShutdownReport shutdown(Duration grace);
  /// As `shutdown()`, but drops what has not started, refuses follow-ups too, and stops the tokens
  /// of running tasks.
  void dispose();

 private:
  friend class ManualExecutor;

  enum class Threads : bool { none, all };
  Executor(const Options& options, Threads threads);
  [[nodiscard]] detail::Runtime& runtime() const noexcept { return *executor_; }
};

}  // namespace bulkhead
