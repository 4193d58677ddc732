#include "load/runner.hpp"

#include "load/backend.hpp"
#include "load/setup.hpp"
#include "load/summary.hpp"
#include "load/trace.hpp"
#include "text/format.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

/// Submits a trace's tasks to one executor on schedule, in real or simulated time.
class LoadGenerator {
 public:
  LoadGenerator(const Scenario& scenario, Setup setup, RunMode mode)
      : scenario_(scenario),
        setup_(std::move(setup)),
        backend_(mode == RunMode::simulated ? simulated_backend(scenario, setup_.options)
                                            : threaded_backend(scenario, setup_.options)),
        lanes_(plans_of(backend_->executor().stats())) {
    for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
      lane_indices_.emplace(lanes_[index].name, index);
    }
  }

  [[nodiscard]] const std::vector<LanePlan>& lanes() const { return lanes_; }

  /// The load comes from a thread of its own, so that a slow terminal cannot hold it up.
  LimitHistory run(Trace& trace, bool samples_limits, std::string_view name,
                   const Progress& progress) {
    std::future<LimitHistory> submitter =
        std::async(std::launch::async, [&] { return generate(trace, samples_limits); });
    do {
      progress(name, static_cast<double>(steps_done_) / timeline_steps);
    } while (submitter.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
    return submitter.get();
  }

 private:
  LimitHistory generate(Trace& trace, bool samples_limits) {
    LimitHistory limits(samples_limits ? lanes_.size() : 0);
    origin_ = backend_->start();
    auto next = trace.begin();
    for (std::size_t step = 1; step <= timeline_steps; ++step) {
      const Time end = scenario_.duration * static_cast<Time::rep>(step) /
                       static_cast<Time::rep>(timeline_steps);
      for (; next != trace.end() && next->arrival <= end; ++next) {
        submit(*next);
      }
      backend_->wait_until(end);
      if (samples_limits) {
        const Stats stats = backend_->executor().stats();
        for (std::size_t lane = 0; lane < limits.size(); ++lane) {
          limits[lane].push_back(stats.lanes[lane].limit);
        }
      }
      steps_done_ = step;
    }
    backend_->finish();
    return limits;
  }

  void submit(Record& record) {
    record = {.arrival = record.arrival, .tenant = record.tenant, .lane = record.lane};
    const Time lag = backend_->wait_until(record.arrival) - record.arrival;
    record.lag_seconds = static_cast<float>(in_seconds(lag));
    const Admission admission = backend_->submit(record, options_for(record));
    record.accepted = static_cast<bool>(admission);
    if (!admission) {
      record.reason = admission.reason();
    }
    if (setup_.pooled_lanes == nullptr) {
      record.lane = lane_indices_.at(admission.lane());
    }
  }

  [[nodiscard]] TaskOptions options_for(const Record& record) const {
    const Tenant& tenant = scenario_.tenants[record.tenant];
    TaskOptions options{.weight = tenant.weight,
                        .max_wait = tenant.max_wait,
                        .timeout = tenant.timeout,
                        .label = tenant.label.empty() ? nullptr : tenant.label.c_str(),
                        .bytes = tenant.bytes,
                        .delay = tenant.delay,
                        .join = tenant.join};
    if (!setup_.ignores_order) {
      options.priority = tenant.priority;
      options.strand = tenant.strand;
    }
    if (!tenant.max_wait && setup_.pooled_lanes != nullptr) {
      options.max_wait = (*setup_.pooled_lanes)[record.lane].max_wait;
    }
    if (tenant.deadline) {
      options.deadline = origin_ + record.arrival + *tenant.deadline;
    }
    return options;
  }

  const Scenario& scenario_;
  Setup setup_;
  std::unique_ptr<Backend> backend_;
  std::vector<LanePlan> lanes_;
  std::unordered_map<std::string, std::uint32_t> lane_indices_;
  std::chrono::steady_clock::time_point origin_;
  std::atomic<std::size_t> steps_done_ = 0;
};

}  // namespace

LoadResult run_scenario(const Scenario& scenario, RunMode mode, const Progress& progress) {
  Trace trace = plan_arrivals(scenario);
  std::vector<LanePlan> lanes;
  LimitHistory limits;
  {
    LoadGenerator generator(scenario, {.options = scenario.options}, mode);
    lanes = generator.lanes();
    limits = generator.run(trace, std::ranges::any_of(lanes, &LanePlan::is_adaptive),
                           own_run_name(lanes), progress);
  }
  LoadResult result = summarize(scenario, lanes, trace);
  result.is_simulated = mode == RunMode::simulated;
  result.observation.cpus = result.is_simulated ? 0 : available_cpus();
  add_run(result, own_run_name(lanes), scenario, lanes, trace, limits);

  for (const Comparison comparison : scenario.compare) {
    const Setup setup = setup_for(comparison, scenario, lanes);
    const bool samples_limits = !limits.empty() && setup.pooled_lanes == nullptr;
    const LimitHistory its_limits =
        LoadGenerator(scenario, setup, mode).run(trace, samples_limits, setup.name, progress);
    add_run(result, setup.name, scenario, lanes, trace, its_limits);
  }
  return result;
}

}  // namespace bulkhead::cli
