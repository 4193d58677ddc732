#pragma once

#include "executor/bulk_drop.hpp"
#include "executor/deadlock_detector.hpp"
#include "executor/io_loops.hpp"
#include "executor/manual_driver.hpp"
#include "executor/registry.hpp"
#include "executor/stats_reader.hpp"
#include "lane/lane_state.hpp"
#include "lane/runtime.hpp"
#include "memory/pool_trimmer.hpp"
#include "platform/thread.hpp"
#include "routing/router.hpp"
#include "workers/worker_threads.hpp"

#include <bulkhead/executor.hpp>

#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace bulkhead::detail {

/// Whose tasks a lane refuses, each step with those of the steps before it.
enum class Closure : std::uint8_t { outsiders, follow_ups, continuations };

/// All of an executor. Lane handles share it, so it outlives its threads.
class Core final : public Runtime {
 public:
  /// The result also owns what `LaneState::share` hands out.
  static std::shared_ptr<Runtime> create(const Options& options, bool has_threads);
  ~Core() override;

  /// Every runtime is a core.
  static Core& of(Runtime& runtime) noexcept { return static_cast<Core&>(runtime); }
  /// For a call during which a task or callback may destroy the executor.
  std::shared_ptr<Core> share() { return std::static_pointer_cast<Core>(shared_from_this()); }

  [[nodiscard]] const std::string& name() const noexcept { return registration_.name(); }
  [[nodiscard]] Lanes lanes() const noexcept { return lanes_; }
  /// Null if no lane has the name.
  [[nodiscard]] LaneState* find_lane(std::string_view name) const noexcept;
  [[nodiscard]] Router& router() noexcept { return router_; }
  [[nodiscard]] std::size_t worker_count() noexcept { return threads_.workers().size(); }

  ManualDriver& manual_driver() noexcept { return manual_driver_; }
  IoLoops& io_loops() noexcept { return io_loops_; }

  [[nodiscard]] Stats stats(StatsReader::Since since);
  [[nodiscard]] std::vector<RunningTask> running();
  void reconfigure(const Options& options);
  /// Throws `would_deadlock` if the caller is one of this executor's tasks or callbacks.
  void require_outsider(std::string_view call) const;

  /// False if `until` came first.
  bool drain(Lanes lanes, std::string_view call, Nanos until);

  // These are in `shutdown.cpp`.
  std::size_t reset();
  void shutdown() noexcept;
  ShutdownReport shutdown(Nanos until);
  void dispose();
  /// In place of `shutdown`, for a caller that it would wait for.
  void shut_down_later() noexcept;

 private:
  /// Gives the record pool's unused pages back on the timer thread.
  class Trimmer final : public PoolTrimmer {
   public:
    explicit Trimmer(TimerThread& timers) noexcept
        : alarm_(timers, [this](Nanos time) { return trim(time); }) {}

   private:
    void schedule_trim(Nanos due) noexcept override { alarm_.arm(due); }
    Alarm alarm_;
  };

  Core(const Options& options, Clock clock);
  bool step(Nanos until) noexcept override { return manual_driver_.step(until); }
  std::vector<std::unique_ptr<LaneState>> make_lanes(const Options& options);
  void start_threads(const Options& options);

  /// Gives how many delayed tasks it dropped.
  std::size_t close_lanes(Closure closure) noexcept;
  void wait_for_callbacks() noexcept;
  void stop_running_tasks() noexcept;
  /// False if `until` came first. It adds to `dropped`.
  bool finish_work(Nanos until, std::size_t& dropped) noexcept;
  [[nodiscard]] std::optional<std::uint64_t> standstill() noexcept;
  void stop_threads() noexcept;
  void join_threads() noexcept;

  Registration registration_;
  std::vector<std::unique_ptr<LaneState>> lanes_;
  std::unordered_map<std::string_view, LaneState*> lanes_by_name_;
  Router router_;
  WorkerThreads threads_;
  DeadlockDetector deadlock_detector_;
  BulkDrop bulk_drop_;
  Trimmer trimmer_;
  ManualDriver manual_driver_;
  IoLoops io_loops_;
  Options fixed_options_;  // As given, without the hooks.
  Mutex reconfigure_mutex_;
  StatsReader stats_reader_;
  Mutex stop_mutex_;
  std::optional<Thread> timer_thread_;
  std::shared_ptr<Core> self_;  // From `shut_down_later` until a callback thread takes it.
};

}  // namespace bulkhead::detail
