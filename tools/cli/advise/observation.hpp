#pragma once

#include <bulkhead/stats.hpp>

#include "metrics/culprits.hpp"

#include <string>
#include <vector>

// The advisor's input, which comes from a server's metrics or from a load.
namespace bulkhead::cli {

struct Size {
  int max_concurrency = 1;
  int workers = 1;
  int queue_capacity = 0;

  bool operator==(const Size&) const = default;
};

inline Size size_of(const LaneStats& lane) {
  return {lane.max_concurrency, lane.workers, lane.queue_capacity};
}

/// The tasks offered to a lane, refused ones included.
struct Traffic {
  double tasks = 0;
  double run_seconds = 0;       ///< The mean, or 0 if none was timed.
  double cpu_seconds = 0;       ///< The part of that spent computing, or 0 if unknown.
  double weight = 1;            ///< The mean.
  int heaviest_weight = 0;      ///< 0 if unknown.
  double max_wait_seconds = 0;  ///< 0 for no limit.

  [[nodiscard]] double thread_seconds() const { return tasks * run_seconds; }
  [[nodiscard]] double slot_seconds() const { return thread_seconds() * weight; }
};

struct LaneLoad {
  std::string name{};
  bool is_partition = false;
  bool is_folded = false;  ///< It stands for all the lanes that have no series of their own.
  bool is_halted = false;  ///< Paused or closed.
  Size size{};
  Traffic traffic{};

  double refused = 0;  ///< Refused for lack of room.
  double expired = 0;
  double too_heavy = 0;
  double peak_slots = 0;
  double peak_backlog = 0;  ///< What a queue without a limit would have held, or 0 if unknown.
  double oldest_running_seconds = 0;

  std::string hot_key{};  ///< Empty if unknown.
  Traffic hot_key_traffic{};

  bool is_fair = false;
  bool has_target_wait = false;
  bool is_adaptive = false;      ///< It finds its own limit.
  int limit = 0;                 ///< The last one that an adaptive lane found.
  double key_refused = 0;        ///< Refused as `key_full`: in `traffic`, and not in `refused`.
  double wait_seconds = 0;       ///< The mean, from acceptance to start.
  double usual_run_seconds = 0;  ///< The mean before this load, or 0 if unknown.

  // Only a server gives these.
  bool is_stuck = false;
  double max_bytes = 0;
  double bytes_each = 0;   ///< The mean of what its tasks declare.
  double over_budget = 0;  ///< Refusals, which are not in `traffic`.

  [[nodiscard]] double lost() const { return refused + expired; }
};

struct Observation {
  std::string executor{};
  double seconds = 0;
  int cpus = 0;  ///< 0 if unknown.
  int partitions = 0;
  int shared_workers = 0;
  std::vector<LaneLoad> lanes{};
  std::vector<Culprit> culprits{};  ///< Only a server gives these.
};

}  // namespace bulkhead::cli
