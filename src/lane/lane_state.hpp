#pragma once

#include "dispatch/lane_workers.hpp"
#include "lane/lane_settings.hpp"
#include "lane/quiescence.hpp"
#include "lane/runtime.hpp"
#include "locked/callback_queue.hpp"
#include "locked/locked_queue.hpp"
#include "metrics/lane_metrics.hpp"
#include "overload/overload_control.hpp"
#include "queue/lane_queue.hpp"
#include "results/error_sink.hpp"
#include "waiting/backoff.hpp"
#include "waiting/room_waiters.hpp"

#include <bulkhead/outcome.hpp>

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>

namespace bulkhead::detail {

/// A lane's fixed options, checked and with the defaults filled in.
struct LaneSpec {
  const std::string* name = nullptr;  ///< Lives as long as the process.
  std::size_t index = 0;
  int most_slots = 1;
  int most_places = 0;
  int workers = 0;
  int spares = 0;
  bool borrows = false;
  CpuClass cpu = CpuClass::normal;
};

/// Holds the parts of one lane, each of which owns its state. The files beside this one are the
/// steps of a task's way through those parts.
class LaneState {
 public:
  LaneState(Runtime& runtime, const LaneSpec& spec, LaneLimits limits,
            std::shared_ptr<ErrorHandler> handler);

  [[nodiscard]] const LaneSpec& spec() const noexcept { return spec_; }
  [[nodiscard]] Runtime& runtime() const noexcept { return runtime_; }
  [[nodiscard]] const Clock& clock() const noexcept { return runtime_.clock(); }
  LaneSettings& settings() noexcept { return settings_; }

  LaneQueue& queue() noexcept { return queue_; }
  ByteBudget& bytes() noexcept { return bytes_; }
  Backoff& backoff() noexcept { return backoff_; }
  LaneWorkers& workers() noexcept { return workers_; }
  RoomWaiters& room_waiters() noexcept { return room_waiters_; }
  /// Only for its calls that need no `LaneLock`.
  LockedQueue& locked() noexcept { return locked_; }
  /// Fires when something in `locked()` may be due.
  Alarm& alarm() noexcept { return alarm_; }
  CallbackQueue& callbacks() noexcept { return callbacks_; }
  Quiescence& quiescence() noexcept { return quiescence_; }
  LaneMetrics& metrics() noexcept { return metrics_; }
  OverloadControl& overload() noexcept { return overload_; }
  ErrorSink& errors() noexcept { return *errors_; }

  /// The answer for a task of this lane, with the limit that explains it.
  [[nodiscard]] Admission verdict(Reason reason) const noexcept {
    const bool is_about_places = reason == Reason::queue_full || reason == Reason::key_full;
    return {spec_.name, reason,
            is_about_places ? settings_.queue_capacity() : settings_.max_concurrency()};
  }

  /// Once, before any task. Gives an owner of the executor whose count only this lane's handles
  /// write.
  std::shared_ptr<void> make_owner();
  /// Keeps the lane's memory alive.
  [[nodiscard]] std::shared_ptr<void> share() const noexcept;

 private:
  alignas(cache_line) Runtime& runtime_;
  const LaneSpec spec_;
  Backoff backoff_;
  LaneSettings settings_;
  std::weak_ptr<void> owner_;
  ErrorSink::Owner errors_;

  LaneQueue queue_;
  alignas(2 * cache_line) LaneWorkers workers_;
  alignas(cache_line) RoomWaiters room_waiters_;
  alignas(cache_line) ByteBudget bytes_;
  Quiescence quiescence_;
  LaneMetrics metrics_;
  OverloadControl overload_;
  Alarm alarm_;
  LockedQueue locked_;
  CallbackQueue callbacks_;
};

using Lanes = std::span<const std::unique_ptr<LaneState>>;

/// Holds a lane's lock and closes its gate for a scope. At the end it wakes whoever the changes
/// concern. Entries that end meanwhile go on `ended`, for the caller to finish afterwards.
class LaneLock {
 public:
  LaneLock(LaneState& lane, TaskList& ended) noexcept
      : LaneLock((lane.locked().mutex().lock(), lane), ended, std::adopt_lock) {}
  /// For a caller that has locked the lane's mutex.
  LaneLock(LaneState& lane, TaskList& ended, std::adopt_lock_t /*locked*/) noexcept : lane_(lane) {
    lane.locked().begin(ended);
  }
  LaneLock(const LaneLock&) = delete;
  LaneLock& operator=(const LaneLock&) = delete;
  ~LaneLock();

  /// For a thread that serves every lane. The holder may be frozen, so it tries only briefly.
  static bool try_lock_mutex(LaneState& lane) noexcept;

  LockedQueue* operator->() const noexcept { return &lane_.locked(); }

 private:
  LaneState& lane_;
};

}  // namespace bulkhead::detail
