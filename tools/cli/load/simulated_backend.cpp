#include <bulkhead/testing.hpp>

#include "load/backend.hpp"
#include "load/dependency.hpp"

#include <algorithm>
#include <cassert>
#include <deque>
#include <map>

// The executor's own code admits, orders and expires the tasks, as permits. A permit needs no
// thread, so this file adds them: a task that has its slots starts once a worker is free, and keeps
// that worker to its end, even if a time limit has taken the permit back.
namespace bulkhead::cli {
namespace {

/// A task that has been given its slots.
struct GrantedTask {
  Record* record = nullptr;
  std::size_t lane = 0;
  Time start_by = Time::max();
  Permit permit{};
  enum class Stage : std::uint8_t { unstarted, computing, blocking } stage = Stage::unstarted;
  bool borrows_worker = false;
};

struct SimulatedLane {
  int free_workers = 0;  ///< Its own, spares included.
  bool has_spares = false;
  bool may_borrow = false;
  std::optional<Time> max_wait{};
  std::deque<GrantedTask> without_worker{};
};

/// The clock cannot be stopped in the middle of `advance`, where a timer may start a task. A step
/// that is no longer than the shortest task does not pass that task's end. The floor bounds the
/// number of steps, so a shorter task that a timer starts may keep its slots until the step ends.
Time longest_safe_step(const Scenario& scenario) {
  constexpr Time least = std::chrono::microseconds(100);
  Time shortest = std::chrono::hours(1);
  for (const Tenant& tenant : scenario.tenants) {
    shortest = std::min(shortest, tenant.cpu + shortest_block(scenario, tenant));
  }
  return std::max(shortest, least);
}

class SimulatedBackend final : public Backend {
 public:
  SimulatedBackend(const Scenario& scenario, const Options& options)
      : scenario_(scenario),
        calls_(scenario.dependencies),
        longest_step_(longest_safe_step(scenario)),
        free_shared_workers_(options.shared_workers),
        executor_(options),
        origin_(executor_.now()) {
    for (const LanePlan& plan : plans_of(executor_.stats())) {
      const LaneOptions& given =
          plan.is_partition ? options.each : options.lanes[lanes_.size() - executor_.partitions()];
      SimulatedLane& lane = lanes_.emplace_back();
      lane.free_workers = plan.size.workers + given.spare_workers;
      lane.has_spares = given.spare_workers > 0;
      lane.may_borrow =
          plan.size.workers < plan.size.max_concurrency && given.cpu != CpuClass::background;
      lane.max_wait = plan.max_wait;
    }
  }

  SimulatedBackend(const SimulatedBackend&) = delete;
  SimulatedBackend& operator=(const SimulatedBackend&) = delete;
  /// If the run threw, callbacks are still pending, and they use the members.
  ~SimulatedBackend() override { executor_.dispose(); }

  [[nodiscard]] const Executor& executor() const override { return executor_; }
  std::chrono::steady_clock::time_point start() override { return origin_; }

  Time wait_until(Time time) override {
    while (now() < time || next_event() <= time) {
      step_towards(time);
    }
    return now();
  }

  Admission submit(Record& record, const TaskOptions& options) override {
    const std::string& key = scenario_.tenants[record.tenant].key;
    const Lane lane = executor_.lane_for(key);
    const SimulatedLane& model = lanes_[lane.index()];
    TaskOptions of_permit = options;
    if (!model.has_spares) {
      of_permit.timeout.reset();  // A task that times out keeps its slots unless a spare stands in.
    }
    Future<Permit> future = lane.acquire(key, of_permit);
    const Admission admission = future.admission();
    if (admission) {
      ++queued_;
      future.on_done([this, &record, index = lane.index(),
                      start_by = latest_start(options, model)](Future<Permit> done) {
        leave_queue({.record = &record, .lane = index, .start_by = start_by}, done);
      });
    }
    return admission;
  }

  void finish() override {
    const Time end = now() + scenario_.grace;
    while ((queued_ > 0 && now() < end) || next_event() <= end) {
      step_towards(end);
    }
    wait_until(end);
    executor_.dispose();
    for (auto& [time, task] : events_) {
      record_end(task, now(), Reason::closed);
    }
    for (SimulatedLane& lane : lanes_) {
      for (GrantedTask& task : lane.without_worker) {
        record_end(task, now(), Reason::closed);
      }
    }
  }

 private:
  using Stage = GrantedTask::Stage;

  [[nodiscard]] Time now() const { return executor_.now() - origin_; }
  [[nodiscard]] Time next_event() const {
    return events_.empty() ? Time::max() : events_.begin()->first;
  }
  [[nodiscard]] const Tenant& tenant_of(const GrantedTask& task) const {
    return scenario_.tenants[task.record->tenant];
  }

  [[nodiscard]] Time latest_start(const TaskOptions& options, const SimulatedLane& lane) const {
    const std::optional<Time> max_wait =
        options.max_wait ? std::optional<Time>(*options.max_wait) : lane.max_wait;
    return std::min<Time>(
        max_wait ? now() + options.delay.value_or(Duration()) + *max_wait : Time::max(),
        options.deadline ? *options.deadline - origin_ : Time::max());
  }

  /// Handles an event that is due, or else moves the clock, no further than `time`.
  void step_towards(Time time) {
    if (next_event() > now()) {
      const Time length = std::min(time, next_event()) - now();
      executor_.advance(queued_ > 0 ? std::min(length, longest_step_) : length);
      return;
    }
    auto event = events_.extract(events_.begin());
    GrantedTask& task = event.mapped();
    if (task.stage == Stage::computing) {
      begin_blocking(std::move(task), event.key());
      return;
    }
    if (task.stage == Stage::blocking) {
      calls_.end(tenant_of(task));
      record_end(task, event.key(), Reason::none);
      free_worker(task);
    }
    task.permit.release();
  }

  void leave_queue(GrantedTask task, Future<Permit>& done) {
    assert(queued_ > 0);
    --queued_;
    try {
      task.permit = done.get();
    } catch (const Error& error) {
      record_end(task, now(), error.reason());
      return;
    }
    SimulatedLane& lane = lanes_[task.lane];
    if (lane.may_borrow && lane.without_worker.empty()) {
      borrowers_.push_back(&lane);
    }
    lane.without_worker.push_back(std::move(task));
    start_tasks(lane);
  }

  void free_worker(const GrantedTask& task) {
    ++(task.borrows_worker ? free_shared_workers_ : lanes_[task.lane].free_workers);
    start_tasks(lanes_[task.lane]);
  }

  /// Uses the lane's own free workers, and then lends the shared ones to lanes in turn.
  void start_tasks(SimulatedLane& lane) {
    while (lane.free_workers > 0 && !lane.without_worker.empty()) {
      start_first(lane, false);
    }
    if (lane.may_borrow && lane.without_worker.empty()) {
      std::erase(borrowers_, &lane);
    }
    while (free_shared_workers_ > 0 && !borrowers_.empty()) {
      SimulatedLane& borrower = *borrowers_.front();
      borrowers_.pop_front();
      start_first(borrower, true);
      if (!borrower.without_worker.empty()) {
        borrowers_.push_back(&borrower);
      }
    }
  }

  void start_first(SimulatedLane& lane, bool borrows_worker) {
    GrantedTask task = std::move(lane.without_worker.front());
    lane.without_worker.pop_front();
    if (now() > task.start_by) {
      record_end(task, task.start_by, Reason::expired);
      events_.emplace(now(), std::move(task));  // Releasing it here would re-enter `leave_queue`.
      return;
    }
    --(borrows_worker ? free_shared_workers_ : lane.free_workers);
    task.borrows_worker = borrows_worker;
    task.stage = Stage::computing;
    task.record->start = now();
    const Time computed_at = now() + tenant_of(task).cpu;
    if (tenant_of(task).dependency && computed_at > now()) {
      events_.emplace(computed_at, std::move(task));
    } else {
      begin_blocking(std::move(task), computed_at);
    }
  }

  void begin_blocking(GrantedTask task, Time time) {
    const Time end = time + calls_.begin(tenant_of(task), time);
    task.stage = Stage::blocking;
    events_.emplace(end, std::move(task));
  }

  void record_end(const GrantedTask& task, Time time, Reason reason) const {
    Record& record = *task.record;
    const Tenant& tenant = tenant_of(task);
    const bool has_overrun =
        record.started() && (time - record.start > tenant.timeout.value_or(Time::max()) ||
                             time - record.arrival > tenant.deadline.value_or(Time::max()));
    record.end = time;
    record.reason = has_overrun ? Reason::timed_out : reason;
  }

  const Scenario& scenario_;
  DependencyCalls calls_;
  Time longest_step_;
  int free_shared_workers_;
  std::size_t queued_ = 0;  // Accepted tasks that have neither been granted slots nor dropped.
  ManualExecutor executor_;
  std::chrono::steady_clock::time_point origin_;
  std::deque<SimulatedLane> lanes_;
  std::deque<SimulatedLane*> borrowers_;     // The lanes that wait for a shared worker.
  std::multimap<Time, GrantedTask> events_;  // By the end of each task's stage.
};

}  // namespace

std::unique_ptr<Backend> simulated_backend(const Scenario& scenario, const Options& options) {
  return std::make_unique<SimulatedBackend>(scenario, options);
}

}  // namespace bulkhead::cli
