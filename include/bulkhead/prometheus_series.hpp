#pragma once

#include <bulkhead/stats.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

// Which series carries which field of `LaneStats`. `bulkhead::prometheus` writes by these tables,
// and the `bulkhead` command reads by them. Using them needs no prometheus-cpp.
namespace bulkhead::series {

/// The `lane` label of the lanes that have no series of their own.
inline constexpr std::string_view folded_lane = "(other)";

enum class Kind : std::uint8_t {
  counter,
  gauge_sum,  ///< A gauge. Folded lanes give their sum.
  gauge_max,  ///< A gauge. Folded lanes give their highest.
};

struct Scalar {
  std::string_view name;
  Kind kind;
  std::variant<std::uint64_t LaneStats::*, int LaneStats::*, bool LaneStats::*, double LaneStats::*,
               std::chrono::nanoseconds LaneStats::*, std::chrono::duration<double> LaneStats::*>
      field;
  std::string_view help;
  bool required = true;  ///< False for a series that older servers and saved metrics lack.
};

inline constexpr std::array scalars{
    Scalar{"bulkhead_tasks_accepted_total", Kind::counter, &LaneStats::accepted,
           "Tasks and permits that the lane accepted. Add the refused ones to get its demand."},
    Scalar{"bulkhead_tasks_completed_total", Kind::counter, &LaneStats::completed,
           "Tasks that returned in time. Its rate is the lane's useful throughput."},
    Scalar{"bulkhead_busy_seconds_total", Kind::counter, &LaneStats::busy_time,
           "Time spent in the lane's tasks. Its rate is the mean number of busy threads."},
    Scalar{"bulkhead_borrowed_seconds_total", Kind::counter, &LaneStats::borrowed_time,
           "Time that shared workers spent on the lane. Its rate is the mean number borrowed."},
    Scalar{"bulkhead_worker_parks_total", Kind::counter, &LaneStats::parks,
           "Times that one of the lane's own workers went to sleep for lack of work."},
    Scalar{"bulkhead_worker_wakeups_total", Kind::counter, &LaneStats::wakeups,
           "Times that a worker was woken. Near one per task, the lane is mostly idle."},
    Scalar{"bulkhead_tasks_active", Kind::gauge_sum, &LaneStats::active,
           "Tasks and permits that hold slots now."},
    Scalar{"bulkhead_tasks_pending", Kind::gauge_sum, &LaneStats::pending,
           "Tasks that wait for slots now. At queue_capacity, the next one is refused."},
    Scalar{"bulkhead_tasks_active_peak", Kind::gauge_max, &LaneStats::peak_active,
           "The most active tasks in the last minute or two."},
    Scalar{"bulkhead_tasks_pending_peak", Kind::gauge_max, &LaneStats::peak_pending,
           "The most pending tasks over the same time. It shows a burst between two scrapes."},
    Scalar{"bulkhead_tasks_overrunning", Kind::gauge_sum, &LaneStats::overrunning,
           "Tasks past their timeout whose bodies still run. Each one holds a thread."},
    Scalar{"bulkhead_slots_in_use", Kind::gauge_sum, &LaneStats::slots_in_use,
           "The total weight of the active tasks. At max_concurrency, new tasks wait."},
    Scalar{"bulkhead_oldest_waiting_seconds", Kind::gauge_max, &LaneStats::oldest_waiting,
           "The age of the oldest task that has not started, or 0. It grows in a stuck lane."},
    Scalar{"bulkhead_oldest_running_seconds", Kind::gauge_max, &LaneStats::oldest_running,
           "How long the oldest running task has run, or 0. It shows a hang before the task ends."},
    Scalar{"bulkhead_hottest_key_ratio", Kind::gauge_max, &LaneStats::hottest_key_share,
           "The part of recent keyed submissions that the heaviest key made. See the status page."},
    Scalar{"bulkhead_lane_max_concurrency", Kind::gauge_sum, &LaneStats::max_concurrency,
           "The lane's slots: its limit on the total weight of active tasks."},
    Scalar{"bulkhead_lane_queue_capacity", Kind::gauge_sum, &LaneStats::queue_capacity,
           "How many tasks may wait in the lane."},
    Scalar{"bulkhead_lane_workers", Kind::gauge_sum, &LaneStats::workers,
           "The lane's own threads, without spares. Compare with the rate of busy seconds."},
    Scalar{"bulkhead_lane_max_wait_seconds", Kind::gauge_max, &LaneStats::max_wait,
           "How long a task may wait by default before it is dropped, or 0 for no limit."},
    Scalar{"bulkhead_lane_paused", Kind::gauge_sum, &LaneStats::paused,
           "1 while the lane is paused: it gives out no slots, and its queue fills."},
    Scalar{"bulkhead_lane_closed", Kind::gauge_sum, &LaneStats::closed,
           "1 while the lane is closed: it refuses every new task."},
    Scalar{"bulkhead_lane_cpu_hint_skipped", Kind::gauge_sum, &LaneStats::cpu_hint_skipped,
           "1 if this kernel cannot give the lane's workers short scheduler slices."},
    Scalar{"bulkhead_lane_fair", Kind::gauge_sum, &LaneStats::fair,
           "1 if the lane divides its slots and queue places among its keys.", false},
    Scalar{"bulkhead_lane_limit", Kind::gauge_sum, &LaneStats::limit,
           "The slots that the lane gives out now: max_concurrency, or the limit that it found.",
           false},
    Scalar{"bulkhead_lane_min_concurrency", Kind::gauge_sum, &LaneStats::min_concurrency,
           "The least limit that the lane may choose, or 0 if its limit is fixed.", false},
    Scalar{"bulkhead_lane_target_wait_seconds", Kind::gauge_max, &LaneStats::target_wait,
           "The wait beyond which a standing queue refuses as overloaded, or 0 for none.", false},
    Scalar{"bulkhead_lane_max_bytes", Kind::gauge_sum, &LaneStats::max_bytes,
           "The limit on the bytes that the lane's tasks declare, or 0 for none.", false},
    Scalar{"bulkhead_in_use_bytes", Kind::gauge_sum, &LaneStats::bytes_in_use,
           "The bytes declared by tasks and permits that have not ended.", false},
    Scalar{"bulkhead_tasks_delayed", Kind::gauge_sum, &LaneStats::delayed,
           "The pending tasks whose delay has yet to pass.", false},
    Scalar{"bulkhead_tasks_unreported", Kind::gauge_sum, &LaneStats::unreported,
           "Tasks that have ended, and whose callbacks wait or run. It grows if callbacks block.",
           false},
    Scalar{"bulkhead_lane_borrowed_workers", Kind::gauge_sum, &LaneStats::borrowed_workers,
           "The shared workers that the lane holds now.", false},
};

/// A counter with a `reason` label.
struct ByReason {
  std::string_view name;
  ReasonCounts LaneStats::*counts;
  std::uint64_t LaneStats::*total;
  std::span<const Reason> reasons;  ///< The reasons that are exported even with a count of 0.
  std::string_view help;
};

inline constexpr std::array refusals{Reason::queue_full, Reason::no_slot,    Reason::bad_weight,
                                     Reason::empty_task, Reason::closed,     Reason::would_deadlock,
                                     Reason::cancelled,  Reason::expired,    Reason::key_full,
                                     Reason::bad_option, Reason::overloaded, Reason::over_budget};
inline constexpr std::array failures{Reason::threw, Reason::timed_out};
inline constexpr std::array drops{Reason::bad_weight, Reason::closed, Reason::reset,
                                  Reason::cancelled, Reason::expired};

inline constexpr std::array by_reason{
    ByReason{"bulkhead_tasks_refused_total", &LaneStats::refused_by, &LaneStats::refused, refusals,
             "Tasks refused at submission. queue_full and overloaded mean overload."},
    ByReason{"bulkhead_tasks_failed_total", &LaneStats::failed_by, &LaneStats::failed, failures,
             "Tasks that started, and then threw or ran past their timeout."},
    ByReason{"bulkhead_tasks_dropped_total", &LaneStats::dropped_by, &LaneStats::dropped, drops,
             "Accepted tasks that never started. expired means that the queue was too slow."},
};

/// A histogram. Its buckets double from 1 µs.
struct Timing {
  std::string_view name;
  Histogram LaneStats::*histogram;
  std::string_view help;
};

inline constexpr std::array timings{
    Timing{"bulkhead_queue_wait_seconds", &LaneStats::queue_wait,
           "Time from acceptance to start. It rises before refusals do. Sampled at high rates."},
    Timing{"bulkhead_run_seconds", &LaneStats::run_time,
           "Time in a task's body. Its mean times demand is the threads needed. Sampled likewise."},
};

inline constexpr std::string_view is_partition = "bulkhead_lane_is_partition";
inline constexpr std::string_view stuck = "bulkhead_lane_stuck";
inline constexpr std::string_view bad_routes = "bulkhead_bad_routes_total";
inline constexpr std::string_view partitions = "bulkhead_executor_partitions";
inline constexpr std::string_view shared_workers = "bulkhead_executor_shared_workers";
inline constexpr std::string_view shared_workers_stuck = "bulkhead_executor_shared_workers_stuck";
inline constexpr std::string_view uptime = "bulkhead_executor_uptime_seconds";

}  // namespace bulkhead::series
