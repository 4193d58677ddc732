#pragma once

#include "lane/notifier.hpp"
#include "memory/pool_trimmer.hpp"
#include "metrics/sampler.hpp"
#include "platform/sync.hpp"
#include "sharing/fair_share.hpp"
#include "sharing/lobby.hpp"
#include "time/timekeeper.hpp"
#include "waiting/parker.hpp"

#include <bulkhead/options.hpp>

#include <cstdint>
#include <memory>
#include <span>

namespace bulkhead::detail {

/// Trims the record pool on the timekeeper's thread.
class TrimAlarm final : Timekeeper::Alarm, public PoolTrimmer {
 public:
  explicit TrimAlarm(Timekeeper& timekeeper) noexcept : Alarm(timekeeper) {}

 private:
  void schedule_trim(Nanos due) noexcept override { arm(due); }
  Nanos ring(Nanos time) noexcept override { return trim(time); }
};

/// What the lanes of one executor have in common.
class Host : public std::enable_shared_from_this<Host> {
 public:
  /// `shares` has an entry for each lane, or none if there are no shared workers.
  Host(const Options& options, std::size_t lanes, std::span<const int> shares)
      : context(options.context),
        shared_workers(options.shared_workers),
        fair_share(shares),
        timekeeper(alarms_of_a_lane * lanes + alarms_of_its_own) {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  /// Permits hold no reference, which would cost as much as the permit. When the last reference
  /// goes, the weight that they still hold is added here, and whoever brings it to 0 frees the
  /// host.
  void add_late_permits(std::int64_t weight) noexcept;

  const ContextHook context;
  const int shared_workers;
  Atomic<bool> grace_over;  ///< Tasks that start now are asked to stop at once.
  Atomic<bool> stopping;    ///< No task is left, and the threads are to end.

  FairShare fair_share;
  alignas(cache_line) Parker quiet_parker;  ///< For those who wait for a lane to go quiet.
  alignas(cache_line) Atomic<std::uint64_t> wakeups;
  // About how many tasks the shared workers have run in lanes with low rates, and their sampling.
  alignas(cache_line) Atomic<std::uint64_t> slow_lanes_tasks;
  SharedSampler slow_lanes_sampler;
  alignas(cache_line) Timekeeper timekeeper;
  Lobby lobby{fair_share, timekeeper};
  Notifier notifier{timekeeper, quiet_parker};
  TrimAlarm trimmer{timekeeper};

 private:
  static constexpr std::size_t alarms_of_a_lane = 2;   // Its timers and its patrol.
  static constexpr std::size_t alarms_of_its_own = 3;  // The lobby, notifier and trimmer.

  Atomic<std::int64_t> late_permits_;
};

}  // namespace bulkhead::detail
