#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"

#include <bulkhead/stats.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <vector>

namespace bulkhead::detail {

/// Turns an executor's live counters into `Stats`. It changes nothing in a lane, and only readers
/// take its lock.
class StatsReader {
 public:
  enum class Since : std::uint8_t { construction, reset };

  StatsReader(Runtime& runtime, Lanes lanes, const std::deque<Worker>& workers);

  /// Fills in the lanes, `uptime`, `shared_workers_held` and `bad_routes`, which it is given as a
  /// total.
  void read(Stats& stats, Since since);

  [[nodiscard]] std::vector<RunningTask> running();

  /// Allocates what `restart` needs.
  void prepare_restart();
  /// Makes `Since::reset` count from now.
  void restart(std::uint64_t bad_routes) noexcept;

 private:
  /// When a reader first saw something that was not timed, which bounds its age from below.
  struct FirstSeen {
    std::uint64_t what = 0;
    Nanos when = 0;

    Nanos age(std::uint64_t seen, Nanos time) noexcept;
    Nanos age(const Activity::Reading& doing, Nanos time) noexcept;
  };

  /// What a reader has to remember of a lane.
  struct History {
    std::uint64_t accepted = 0;
    std::uint64_t completed = 0;
    std::chrono::duration<double> busy_time{};
    FirstSeen front;
    Nanos oldest_running = 0;
    Nanos total_running = 0;
  };

  /// Calls `visit(activity, reading, age)` for each thread that is not idle.
  template <class Visitor>
  void for_each_busy_thread(Nanos time, Visitor visit);
  void look_at_threads(Nanos time) noexcept;
  [[nodiscard]] Nanos shared_workers_held(Nanos time) noexcept;
  void read_lane(LaneStats& stats, LaneState& lane, Nanos time);

  Runtime& runtime_;
  Lanes lanes_;
  const std::deque<Worker>& workers_;
  const Nanos started_;

  Mutex mutex_;
  Nanos restarted_;
  std::vector<History> histories_;
  std::vector<FirstSeen> workers_seen_;
  std::vector<LaneStats> baseline_;  // Empty until the first reset.
  std::uint64_t bad_routes_baseline_ = 0;
};

}  // namespace bulkhead::detail
