#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"

#include <bulkhead/stats.hpp>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace bulkhead::detail {

/// Turns an executor's live counters into `Stats`. Only readers take its lock.
class StatsReader {
 public:
  enum class Since : std::uint8_t { construction, reset };

  /// Fills in the lanes, `uptime` and `bad_routes`, which it is given as a total.
  void read(Stats& stats, Lanes lanes, const std::deque<Worker>& workers, Since since);

  /// Makes `Since::reset` count from now.
  void restart(Lanes lanes, const std::deque<Worker>& workers, std::uint64_t bad_routes);

 private:
  /// When a reader first saw something that was not timed, which bounds its age from below.
  struct Sighting {
    std::uint64_t what = 0;
    Nanos when = 0;

    Nanos age(std::uint64_t seen, Nanos time) noexcept;
  };

  /// What a reader has to remember of a lane.
  struct Memory {
    std::uint64_t accepted = 0;
    std::uint64_t completed = 0;
    std::chrono::duration<double> busy_time{};
    Sighting front;
    Nanos oldest_running = 0;
    Nanos total_running = 0;
  };

  void make_room(Lanes lanes, const std::deque<Worker>& workers);
  void look_at_workers(const std::deque<Worker>& workers, Nanos time) noexcept;
  static void read_lane(LaneStats& stats, LaneCore& lane, Memory& memory, Nanos time);

  Mutex mutex_;
  const Nanos started_ = now();
  Nanos restarted_ = started_;
  Nanos period_start_ = started_;
  std::vector<Memory> lanes_;
  std::vector<Sighting> workers_;
  std::vector<LaneStats> baseline_;  // Empty until the first reset.
  std::uint64_t bad_routes_baseline_ = 0;
};

}  // namespace bulkhead::detail
