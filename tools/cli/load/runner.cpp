#include "load/runner.hpp"

#include <bulkhead/bulkhead.hpp>

#include "load/summary.hpp"
#include "load/trace.hpp"
#include "text/format.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Submits a trace's tasks to one executor, and records the outcome of each.
class LoadGenerator {
 public:
  /// Without `pooled_lanes`, each record gets the lane that this executor chose. With them, the
  /// executor is one shared pool: each record keeps its lane, and its task gets that `max_wait`.
  LoadGenerator(const Scenario& scenario, const Options& options,
                const std::vector<LanePlan>* pooled_lanes = nullptr)
      : scenario_(scenario), pooled_lanes_(pooled_lanes), executor_(options) {
    for (std::uint32_t index = 0; index < executor_.lane_count(); ++index) {
      lane_indices_.emplace(executor_.lane(index).name(), index);
    }
  }

  [[nodiscard]] std::vector<LanePlan> lanes() const { return plans_of(executor_.stats()); }

  /// The load comes from a thread of its own, so that a slow terminal cannot hold it up.
  void run(Trace& trace, std::string_view name, const Progress& progress) {
    origin_ = Clock::now();
    std::future<void> submitter = std::async(std::launch::async, [&] { generate(trace); });
    do {
      progress(name, std::min(1.0, in_seconds(now()) / in_seconds(scenario_.duration)));
    } while (submitter.wait_for(100ms) == std::future_status::timeout);
    grace_expired_ = true;
    executor_.dispose();
    submitter.get();
  }

 private:
  [[nodiscard]] Time now() const { return Clock::now() - origin_; }

  void generate(Trace& trace) {
    prctl(PR_SET_TIMERSLACK, 1UL);  // Linux would otherwise wake this thread 50 µs late.
    for (Record& record : trace) {
      std::this_thread::sleep_until(origin_ + record.arrival);
      submit(record);
    }
    std::this_thread::sleep_until(origin_ + scenario_.duration);
    executor_.drain_for(scenario_.grace);
  }

  void submit(Record& record) {
    const Tenant& tenant = scenario_.tenants[record.tenant];
    record.start = record.end = Record::never;
    record.lag_seconds = static_cast<float>(in_seconds(now() - record.arrival));
    Future<void> future = executor_.run(
        tenant.name, [this, &record] { work(record); }, options_for(record));
    const Admission admission = future.admission();
    record.accepted = static_cast<bool>(admission);
    record.reason = admission.reason();
    if (pooled_lanes_ == nullptr) {
      record.lane = lane_indices_.at(admission.lane());
    }
    if (admission) {
      future.on_done([this, &record](Future<void> done) { finish(record, done); });
    }
  }

  [[nodiscard]] TaskOptions options_for(const Record& record) const {
    const Tenant& tenant = scenario_.tenants[record.tenant];
    TaskOptions options{
        .weight = tenant.weight, .max_wait = tenant.max_wait, .timeout = tenant.timeout};
    if (!tenant.max_wait && pooled_lanes_ != nullptr) {
      options.max_wait = (*pooled_lanes_)[record.lane].max_wait;
    }
    if (tenant.deadline) {
      options.deadline = origin_ + record.arrival + *tenant.deadline;
    }
    return options;
  }

  void work(Record& record) const {
    const Tenant& tenant = scenario_.tenants[record.tenant];
    record.start = now();
    const bool finished = compute(tenant.cpu) && block(tenant.block);
    record.end = now();
    if (!finished) {
      throw Error(Reason::closed, "", "the scenario's grace ran out");
    }
  }

  /// A long gap between two readings of the clock is time spent off the CPU, and does not count.
  /// The thread's CPU clock is not used, because reading it enters the scheduler under test.
  [[nodiscard]] bool compute(Time left) const {
    for (Time before = now(); left > 0ns && !grace_expired_;) {
      const Time after = now();
      left -= std::min<Time>(after - before, 20us);
      before = after;
    }
    return left <= 0ns;
  }

  [[nodiscard]] bool block(Time length) const {
    const Time end = now() + length;
    while (now() < end && !grace_expired_) {
      std::this_thread::sleep_for(std::min<Time>(end - now(), 50ms));
    }
    return now() >= end;
  }

  void finish(Record& record, Future<void>& done) const {
    try {
      done.get();
    } catch (const Error& error) {
      record.reason = error.reason();
      if (error.reason() != Reason::timed_out) {  // Its body still runs, and will record the end.
        record.end = now();
      }
    }
  }

  const Scenario& scenario_;
  const std::vector<LanePlan>* pooled_lanes_;
  std::unordered_map<std::string, std::uint32_t> lane_indices_;
  Clock::time_point origin_;
  std::atomic<bool> grace_expired_ = false;
  Executor executor_;
};

/// One lane with the threads and queue places of all the scenario's.
Options shared_pool(const Scenario& scenario, const std::vector<LanePlan>& lanes) {
  const int threads = thread_count(scenario, lanes);
  LaneOptions pool{.max_concurrency = threads, .queue_capacity = 0, .workers = threads};
  for (const LanePlan& lane : lanes) {
    pool.queue_capacity += lane.size.queue_capacity;
    pool.spare_workers += lane.is_partition ? scenario.options.each.spare_workers : 0;
    // A task that fits its lane must fit the pool.
    pool.max_concurrency = std::max(pool.max_concurrency, lane.size.max_concurrency);
  }
  for (const LaneOptions& lane : scenario.options.lanes) {
    pool.spare_workers += lane.spare_workers;
  }
  return {.partitions = 1, .each = pool};
}

Options with_normal_cpu(Options options) {
  options.each.cpu = CpuClass::normal;
  for (LaneOptions& lane : options.lanes) {
    lane.cpu = CpuClass::normal;
  }
  return options;
}

}  // namespace

LoadResult run_scenario(const Scenario& scenario, const Progress& progress) {
  Trace trace = plan_arrivals(scenario);
  std::vector<LanePlan> lanes;
  {
    LoadGenerator generator(scenario, scenario.options);
    lanes = generator.lanes();
    generator.run(trace, own_run, progress);
  }
  LoadResult result = summarize(scenario, lanes, trace);
  result.observation.cpus = available_cpus();

  for (const Comparison comparison : scenario.compare) {
    const bool pooled = comparison == Comparison::shared_pool;
    const std::string name = pooled ? "one shared pool" : "without CPU classes";
    LoadGenerator(scenario,
                  pooled ? shared_pool(scenario, lanes) : with_normal_cpu(scenario.options),
                  pooled ? &lanes : nullptr)
        .run(trace, name, progress);
    add_run(result, name, scenario, lanes, trace);
  }
  return result;
}

}  // namespace bulkhead::cli
