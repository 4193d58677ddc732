#include "load/backend.hpp"
#include "load/dependency.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace bulkhead::cli {
namespace {

using namespace std::chrono_literals;

class ThreadedBackend final : public Backend {
 public:
  ThreadedBackend(const Scenario& scenario, const Options& options)
      : scenario_(scenario), calls_(scenario.dependencies), executor_(options) {}

  [[nodiscard]] const Executor& executor() const override { return executor_; }

  std::chrono::steady_clock::time_point start() override {
    prctl(PR_SET_TIMERSLACK, 1UL);  // Linux would otherwise wake this thread 50 µs late.
    origin_ = std::chrono::steady_clock::now();
    return origin_;
  }

  Time wait_until(Time time) override {
    std::this_thread::sleep_until(origin_ + time);
    return now();
  }

  Admission submit(Record& record, const TaskOptions& options) override {
    Future<void> future = executor_.run(
        scenario_.tenants[record.tenant].key, [this, &record] { work(record); }, options);
    const Admission admission = future.admission();
    if (admission) {
      future.on_done([this, &record](Future<void> done) { record_outcome(record, done); });
    }
    return admission;
  }

  void finish() override {
    executor_.drain_for(scenario_.grace);
    grace_expired_ = true;
    executor_.dispose();
  }

 private:
  [[nodiscard]] Time now() const { return std::chrono::steady_clock::now() - origin_; }

  void work(Record& record) {
    const Tenant& tenant = scenario_.tenants[record.tenant];
    record.start = now();
    bool finished = compute(tenant.cpu);
    if (finished) {
      finished = block(calls_.begin(tenant, now()));
      calls_.end(tenant);
    }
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

  void record_outcome(Record& record, Future<void>& done) const {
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
  DependencyCalls calls_;
  std::chrono::steady_clock::time_point origin_;
  std::atomic<bool> grace_expired_ = false;
  Executor executor_;
};

}  // namespace

std::unique_ptr<Backend> threaded_backend(const Scenario& scenario, const Options& options) {
  return std::make_unique<ThreadedBackend>(scenario, options);
}

}  // namespace bulkhead::cli
