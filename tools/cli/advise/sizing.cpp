#include "advise/sizing.hpp"

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace bulkhead::cli {
namespace {

/// Waits grow steeply above this part of a lane's capacity.
constexpr double target_use = 0.8;
/// The next burst may be larger than the one that was seen.
constexpr double burst_margin = 1.5;
/// How long a burst may take to drain in a lane that sets no `max_wait`.
constexpr double default_wait_seconds = 1;
/// An idle lane is reported only if it has at least this many threads.
constexpr int many_threads = 16;
/// The advice never goes above these sizes. A larger load needs another machine.
constexpr int max_threads = 1'024;
constexpr int max_places = 100'000;

int rounded_up(double value, int most) {
  return value < most ? static_cast<int>(std::ceil(std::max(value, 1.0))) : most;
}

std::string change_text(const Size& from, const Size& to) {
  std::string text;
  const auto add = [&](std::string_view field, int before, int after) {
    if (before != after) {
      text += fmt::format("{}{} from {} to {}", text.empty() ? "Change " : ", and ", field, before,
                          after);
    }
  };
  add("max_concurrency", from.max_concurrency, to.max_concurrency);
  if (from.workers != from.max_concurrency || to.workers != to.max_concurrency) {
    add("workers", from.workers, to.workers);
  }
  add("queue_capacity", from.queue_capacity, to.queue_capacity);
  return text.empty() ? "It is as large as one machine can use: shed or spread the load."
                      : text + ".";
}

/// Applies the rules in turn. Each starts from the size that the one before left.
class Sizer {
 public:
  Sizer(const LaneLoad& lane, const std::string& subject, const Observation& observation,
        std::vector<Finding>& findings)
      : lane_(lane),
        traffic_(lane.traffic),
        subject_(subject),
        observation_(observation),
        findings_(findings),
        size_(lane.size) {}

  Size decide() {
    if (cannot_be_sized()) {
      return size_;
    }
    if (lane_.too_heavy > 0) {
      fit_heaviest_task();
    }
    if (size_ != lane_.size) {
      return size_;  // The next run will show how the heavy tasks fare.
    }
    if (is_overloaded(lane_, observation_)) {
      grow_for_demand();
    } else if (loses_tasks(lane_)) {
      grow_for_bursts();
    } else if (lane_.too_heavy == 0) {
      shrink();
    }
    fit_queue_to_wait_limit();
    return size_;
  }

 private:
  void report(std::string kind, std::string_view verdict, std::string evidence,
              std::string remedy) {
    findings_.push_back({std::move(kind), lane_.name, fmt::format("{} {}.", subject_, verdict),
                         std::move(evidence), std::move(remedy)});
  }

  [[nodiscard]] double slot_demand() const {
    return traffic_.slot_seconds() / observation_.seconds;
  }
  [[nodiscard]] double slot_seconds_each() const { return traffic_.run_seconds * traffic_.weight; }

  /// True if the lane ran too few tasks, or has a problem that no size would cure.
  bool cannot_be_sized() {
    const bool loses = loses_tasks(lane_);
    const double cpus = traffic_.tasks * traffic_.cpu_seconds / observation_.seconds;
    if (lane_.is_halted) {
      report("halted", "is paused or closed", "Its counters say nothing about its size.",
             "Resume or open it, and ask again.");
    } else if (loses && traffic_.run_seconds == 0) {
      report("stuck", "is stuck",
             fmt::format("It lost {} tasks and finished none. Its oldest task has run for {}.",
                         number_text(lane_.lost()), time_text(lane_.oldest_running_seconds)),
             "More slots would fill too. Find what its tasks or permits wait for, and give them a "
             "timeout.");
    } else if (loses && observation_.cpus > 0 && cpus > saturation * observation_.cpus) {
      report("cpu_bound", "asks for more CPU than there is",
             fmt::format("Its tasks would keep {} CPUs busy, and there are {}.", number_text(cpus),
                         observation_.cpus),
             "More slots would not help. cpu = \"background\" keeps it from slowing other lanes.");
    } else if (loses && lane_.is_adaptive && lane_.limit < size_.max_concurrency) {
      report("dependency_bound", "is limited by what its tasks call",
             load_evidence(lane_, observation_) + " It finds its own limit.",
             "More slots would go unused. Speed up what its tasks call, or shed load.");
    } else if (traffic_.tasks < min_tasks && lane_.peak_slots * 4 < size_.workers &&
               size_.workers >= many_threads) {
      report("idle", "may be too large",
             fmt::format("Its {} threads had {} tasks, too few to size it by.", size_.workers,
                         number_text(traffic_.tasks)),
             "Ask again when it is busy. If it never is, lower its workers.");
    } else {
      return traffic_.tasks < min_tasks || traffic_.run_seconds == 0;
    }
    return true;
  }

  /// Raises the workers with the slots, unless the lane borrows shared workers.
  void raise_slots(double wanted) {
    const int copies = lane_.is_partition ? std::max(1, observation_.partitions) : 1;
    const int slots = rounded_up(wanted, std::max(1, max_threads / copies));
    if (!borrows(lane_, observation_)) {
      const bool one_each = size_.workers >= size_.max_concurrency;
      size_.workers =
          std::max(size_.workers, one_each ? slots : rounded_up(slots / traffic_.weight, slots));
    }
    size_.max_concurrency = std::max(size_.max_concurrency, slots);
  }

  void raise_queue(double wanted) {
    size_.queue_capacity = std::max(size_.queue_capacity, rounded_up(wanted, max_places));
  }

  void fit_heaviest_task() {
    const bool known = traffic_.heaviest_weight > 0;
    if (known) {
      raise_slots(std::max(traffic_.heaviest_weight, capacity_for(slot_demand())));
    }
    report("too_small", "is too small for its heaviest tasks",
           fmt::format("It refused {} with a weight outside 1 to {}.",
                       counted(lane_.too_heavy, "task"), lane_.size.max_concurrency),
           known ? change_text(lane_.size, size_)
                 : "Raise max_concurrency to the heaviest weight, or correct the weights.");
  }

  void grow_for_demand() {
    const double demand = slot_demand();
    if (size_.queue_capacity == 0) {  // With no queue, the slots must cover random peaks too.
      raise_slots(demand + 3 * std::sqrt(demand * traffic_.weight));
    } else {
      raise_slots(capacity_for(demand));
      raise_queue(std::max(size_.max_concurrency, 20));
    }
    report("too_small", "is too small", load_evidence(lane_, observation_),
           change_text(lane_.size, size_) +
               (observation_.cpus == 0 ? " If its tasks compute, that needs idle CPUs." : ""));
  }

  void grow_for_bursts() {
    // The lane accepted `holds` tasks of each burst, so the accepted fraction gives a burst's size.
    const double holds = size_.max_concurrency / traffic_.weight + size_.queue_capacity;
    const double kept = std::max(0.01, 1 - lane_.refused / traffic_.tasks);
    const double burst = lane_.peak_backlog > 0
                             ? lane_.peak_backlog + size_.max_concurrency / traffic_.weight
                             : holds / kept;
    const double planned = burst * burst_margin;
    if (size_.queue_capacity == 0) {
      raise_slots(planned * traffic_.weight);
    } else {
      const bool limited = traffic_.max_wait_seconds > 0;
      const double wait = limited ? traffic_.max_wait_seconds : default_wait_seconds;
      raise_slots(std::min(planned * slot_seconds_each() / wait, planned * traffic_.weight));
      if (lane_.refused > 0) {
        raise_queue(limited ? std::min(planned, startable_in_time()) : planned);
      }
    }
    if (lane_.refused == 0 && size_ == lane_.size) {
      report("too_small", "is too small for its most urgent tasks",
             load_evidence(lane_, observation_) + " They expired in a queue that was never full.",
             "Raise max_concurrency, or give those tasks a longer max_wait or deadline.");
      return;
    }
    report("too_small", "is too small for its bursts",
           fmt::format("{} That is enough on average, but about {} tasks pile up at once.",
                       load_evidence(lane_, observation_), number_text(burst)),
           change_text(lane_.size, size_));
  }

  void shrink() {
    // One key may hold only half of a fair lane.
    const double peak = lane_.peak_slots * (lane_.is_fair ? 2 : 1);
    const int needed = std::max(capacity_for(slot_demand()), rounded_up(peak, INT32_MAX));
    // Spare workers are there for `set_limits`, or for the lane's own search for a limit.
    const bool holds_reserve = size_.workers > size_.max_concurrency || lane_.is_adaptive;
    if (holds_reserve || needed > size_.workers / 2 || size_.workers - needed < 4) {
      return;
    }
    // Metrics show no weights, and fewer slots could refuse a heavy task. Then only workers shrink.
    if (traffic_.heaviest_weight > 0 && size_.workers == size_.max_concurrency) {
      size_.max_concurrency = std::max(needed, traffic_.heaviest_weight);
    }
    size_.workers = needed;
    report(
        "too_large", "is too large",
        fmt::format(
            "Of its {} threads, {} were busy on average, and it never used more than {} at once.",
            lane_.size.workers, number_text(traffic_.thread_seconds() / observation_.seconds),
            counted(lane_.peak_slots, "slot")),
        change_text(lane_.size, size_));
  }

  /// How many tasks start within the wait limit.
  [[nodiscard]] double startable_in_time() const {
    const double slots =
        borrows(lane_, observation_)
            ? size_.max_concurrency
            : std::min<double>(size_.max_concurrency, size_.workers * traffic_.weight);
    return std::max(slots / traffic_.weight,
                    slots * traffic_.max_wait_seconds / slot_seconds_each());
  }

  void fit_queue_to_wait_limit() {
    // The margin keeps a small change in run time from bringing the advice back.
    if (traffic_.max_wait_seconds == 0 || size_.queue_capacity <= 1.5 * startable_in_time() + 1) {
      return;
    }
    const Size before = size_;
    size_.queue_capacity = rounded_up(startable_in_time(), before.queue_capacity);
    report(
        "queue_too_long", "has a queue longer than its wait limit allows",
        fmt::format(
            "With {} and tasks of {}, about {} can start within the limit of {}. Any further back "
            "would only wait to expire, when they could be refused at once. So far {} expired.",
            counted(size_.max_concurrency, "slot"), time_text(traffic_.run_seconds),
            size_.queue_capacity, time_text(traffic_.max_wait_seconds),
            counted(lane_.expired, "task")),
        change_text(before, size_));
  }

  const LaneLoad& lane_;
  const Traffic& traffic_;
  const std::string& subject_;
  const Observation& observation_;
  std::vector<Finding>& findings_;
  Size size_;
};

}  // namespace

int capacity_for(double demand) {
  return rounded_up(std::max(demand / target_use, demand + std::sqrt(demand)), max_threads);
}

bool loses_tasks(const LaneLoad& lane) {
  return lane.lost() >= 5 && lane.lost() > 0.01 * lane.traffic.tasks;
}

bool borrows(const LaneLoad& lane, const Observation& observation) {
  return observation.shared_workers > 0 && lane.size.workers < lane.size.max_concurrency;
}

bool is_overloaded(const LaneLoad& lane, const Observation& observation) {
  const double limit = observation.seconds * (loses_tasks(lane) ? target_use : saturation);
  return lane.traffic.slot_seconds() > limit * lane.size.max_concurrency ||
         (!borrows(lane, observation) && lane.traffic.thread_seconds() > limit * lane.size.workers);
}

std::string load_evidence(const LaneLoad& lane, const Observation& observation) {
  const Traffic& traffic = lane.traffic;
  return fmt::format(
      "It lost {} of {} tasks ({}) to a full queue or a wait limit. {} tasks a second of {} each "
      "need {} on average; it has {} and {}.",
      number_text(lane.lost()), number_text(traffic.tasks),
      percent_text(ratio(lane.lost(), traffic.tasks)),
      number_text(traffic.tasks / observation.seconds), time_text(traffic.run_seconds),
      counted(traffic.slot_seconds() / observation.seconds, "slot"),
      counted(lane.size.max_concurrency, "slot"), counted(lane.size.workers, "thread"));
}

Size size_lane(const LaneLoad& lane, const std::string& subject, const Observation& observation,
               std::vector<Finding>& findings) {
  return Sizer(lane, subject, observation, findings).decide();
}

}  // namespace bulkhead::cli
