// Lanes under open-loop overload. The tasks sleep, so all the loads and contenders of one
// experiment run side by side, once, and its rows report on that run. Every figure is better when
// lower.
#include "harness/clock.hpp"
#include "rows/rows.hpp"

#include <bulkhead/bulkhead.hpp>

#ifdef BULKHEAD_PERF_FOLLY
#include <folly/executors/Codel.h>
#endif

#include <array>
#include <atomic>
#include <cmath>
#include <deque>
#include <future>
#include <random>
#include <string>
#include <thread>

namespace perf {
namespace overload {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr auto budget = 400ms;
constexpr auto target = 50ms;
constexpr int places = 2000;
constexpr std::array spreads{"fixed", "exp", "heavy"};

enum class Policy : std::uint8_t { bulkhead, plain_bound, best_fixed, codel };
constexpr std::array policy_names{"bulkhead", "plain-bound", "best-fixed", "folly-codel"};
enum class Goal : std::uint8_t { deadline, target_wait, min_concurrency };

/// A stretch of a load. Only its last `measured` counts.
struct Phase {
  Seconds length;
  Seconds measured;
  int best;  ///< Beyond this many calls at once, the dependency's throughput falls in proportion.
};

struct Load {
  Goal goal;
  std::string spread;
  double factor;  ///< Of capacity.
  Seconds mean;
  int slots;
  std::vector<Phase> phases;
  std::vector<Policy> policies;
};

/// One request's way through one contender, in time since the load began.
struct Record {
  Seconds posted{};
  Seconds started{-1};
  Seconds answered{-1};
  bool is_refused = false;
};
using Records = std::deque<Record>;

/// A lane, and the dependency that its tasks call.
class Service {
 public:
  Service(const Load& load, Policy policy)
      : goal_(load.goal), policy_(policy), executor_(options_for(load, policy)) {}

  void begin(const Phase& phase, Clock::time_point origin, Clock::time_point end) {
    best_ = phase.best;
    if (records_.empty()) {
      origin_ = origin;
      end_ = end;
    }
    if (policy_ == Policy::best_fixed) {
      lane_.set_limits({.max_concurrency = phase.best});
    }
  }

  void submit(Seconds work) {
    const auto now = Clock::now();
    Record& record = records_.emplace_back(Record{.posted = now - origin_});
    bulkhead::TaskOptions options;
    if (goal_ == Goal::deadline && policy_ == Policy::bulkhead) {
      options.deadline = now + budget;
    }
    record.is_refused = !lane_.post([this, &record, work] { serve(record, work); }, options);
  }

  Records finish() {
    executor_.drain();
    return std::move(records_);
  }

 private:
  static bulkhead::Options options_for(const Load& load, Policy policy) {
    bulkhead::LaneOptions lane{.max_concurrency = load.slots, .queue_capacity = places};
    if (policy == Policy::bulkhead && load.goal == Goal::target_wait) {
      lane.target_wait = target;
    } else if (policy == Policy::bulkhead && load.goal == Goal::min_concurrency) {
      lane.min_concurrency = 1;
    }
    return {.partitions = 1, .each = lane, .on_error = [](const bulkhead::Failure& /*late*/) {}};
  }

  bool sheds(Seconds wait) {
#ifdef BULKHEAD_PERF_FOLLY
    if (policy_ == Policy::codel && codel_.overloaded(bulkhead::Duration(wait))) {
      return true;
    }
#endif
    return goal_ == Goal::deadline && wait >= budget;
  }

  void serve(Record& record, Seconds work) {
    const auto now = Clock::now();
    if (now >= end_ || sheds(now - origin_ - record.posted)) {
      return;
    }
    record.started = now - origin_;
    const double crowding = std::max(static_cast<double>(++calls_) / best_, 1.0);
    const auto done = now + bulkhead::Duration(work * crowding * crowding);
    std::this_thread::sleep_until(std::min(done, end_));
    --calls_;
    if (done < end_) {
      record.answered = Clock::now() - origin_;
    }
  }

  Goal goal_;
  Policy policy_;
  Clock::time_point origin_;
  Clock::time_point end_;
  std::atomic<int> best_ = 1;
  std::atomic<int> calls_ = 0;
  Records records_;
#ifdef BULKHEAD_PERF_FOLLY
  // It sheds what has waited for twice its target delay.
  folly::Codel codel_{folly::Codel::Options().setInterval(100ms).setTargetDelay(target / 2)};
#endif
  bulkhead::Executor executor_;
  bulkhead::Lane lane_ = executor_.lane(0);
};

double draw_factor(const std::string& spread, std::mt19937& random) {
  if (spread == "exp") {
    return std::exponential_distribution(1.0)(random);
  }
  return spread == "heavy" ? std::lognormal_distribution(-0.5, 1.0)(random) : 1;
}

/// Gives every policy the same Poisson arrivals and run times.
std::vector<Records> run(const Load& load) {
  std::deque<Service> services;
  for (const Policy policy : load.policies) {
    services.emplace_back(load, policy);
  }
  std::mt19937 random(1);
  const auto origin = Clock::now() + effort.window;  // By then, every load has started its workers.
  auto end = origin;
  for (const Phase& phase : load.phases) {
    end += bulkhead::Duration(phase.length);
  }
  Seconds time{};
  Seconds phase_end{};
  for (const Phase& phase : load.phases) {
    for (Service& service : services) {
      service.begin(phase, origin, end);
    }
    std::exponential_distribution gap(load.factor * phase.best / load.mean.count());
    for (phase_end += phase.length; time < phase_end; time += Seconds(gap(random))) {
      std::this_thread::sleep_until(origin + bulkhead::Duration(time));
      const Seconds work = load.mean * draw_factor(load.spread, random);
      for (Service& service : services) {
        service.submit(work);
      }
    }
  }
  std::vector<Records> records;
  records.reserve(services.size());
  for (Service& service : services) {
    records.push_back(service.finish());
  }
  return records;
}

/// The measured part of one phase.
struct Window {
  Seconds from;
  Seconds to;
  double capacity;  ///< Tasks.

  [[nodiscard]] bool has(Seconds time) const { return time >= from && time < to; }
};

double percent_lost(const Records& records, const Window& window, Seconds longest) {
  const auto served = std::ranges::count_if(records, [&](const Record& record) {
    return window.has(record.answered) && record.answered - record.posted < longest;
  });
  return 100 * (1 - static_cast<double>(served) / window.capacity);
}

double p99_wait_us(const Records& records, const Window& window) {
  std::vector<double> waits;
  for (const Record& record : records) {
    if (window.has(record.started)) {
      waits.push_back((record.started - record.posted).count() * 1e6);
    }
  }
  return waits.empty() ? 0 : quantile(waits, 0.99);
}

/// Refused or shed. Those that the end of the load may have cut off do not count.
double percent_unserved(const Records& records, const Window& window) {
  const auto unserved = std::ranges::count_if(records, [&](const Record& record) {
    return record.is_refused || (record.started < 0s && record.posted < window.to - budget);
  });
  return 100 * static_cast<double>(unserved) / static_cast<double>(records.size());
}

/// Registers a row for each phase of each load. The first to run makes the whole experiment.
void add_experiment(const std::string& title, const std::vector<Load>& loads) {
  const auto run_all = [loads] {
    std::vector<std::shared_future<std::vector<Records>>> runs;
    runs.reserve(loads.size());
    for (const Load& load : loads) {
      runs.emplace_back(std::async(std::launch::async, run, load));
    }
    std::ranges::for_each(runs, [](const auto& each) { each.wait(); });
    return runs;
  };
  const auto results = std::async(std::launch::deferred, run_all).share();
  for (std::size_t index = 0; index < loads.size(); ++index) {
    const Load& load = loads[index];
    const auto add_row = [&](const std::string& name, const char* counter, auto figure) {
      for (std::size_t at = 0; at < load.policies.size(); ++at) {
        std::string path = "overload/";
        path.append(title).append(",").append(load.spread).append(",").append(name).append("/");
        add_figure(path + policy_names.at(static_cast<std::size_t>(load.policies[at])), counter,
                   [=] { return figure(results.get()[index].get()[at]); })
            ->Repetitions(1);
      }
    };
    Seconds end{};
    std::string bests = "best";
    for (const Phase& phase : load.phases) {
      end += phase.length;
      bests.append("-").append(std::to_string(phase.best));
      const Window window{end - phase.measured, end, phase.best * phase.measured / load.mean};
      const std::string name = load.goal == Goal::min_concurrency
                                   ? bests
                                   : std::to_string(std::lround(100 * load.factor)) + "%";
      if (load.factor < 1) {
        add_row(name + ",refused", "percent",
                [=](const Records& records) { return percent_unserved(records, window); });
        continue;
      }
      const Seconds longest = load.goal == Goal::deadline ? Seconds(budget) : Seconds::max();
      add_row(name + ",lost", "percent",
              [=](const Records& records) { return percent_lost(records, window, longest); });
      if (load.goal == Goal::target_wait) {
        add_row(name + ",p99-wait", "p99_us",
                [=](const Records& records) { return p99_wait_us(records, window); });
      }
    }
  }
}

double percent_of_burst_refused() {
  const bulkhead::Executor executor(
      {.partitions = 1,
       .each = {.max_concurrency = 8, .queue_capacity = places, .target_wait = target}});
  int refused = 0;
  for (int task = 0; task < places; ++task) {
    refused += executor.post([] { std::this_thread::sleep_for(effort.window / 100); }) ? 0 : 1;
  }
  return 100.0 * refused / places;
}

/// The most that four racing threads of one key ever have in the lane, as a share of 64 MB.
double peak_percent_of_bytes(bool has_budget, bool is_fair) {
  constexpr std::size_t megabyte = 1 << 20;
  constexpr std::size_t most = 64 * megabyte;
  std::atomic<std::size_t> held = 0;
  bulkhead::LaneOptions lane{.max_concurrency = 64, .fair = is_fair};
  if (has_budget) {
    lane.max_bytes = most;
  }
  const bulkhead::Executor executor({.partitions = 1, .each = lane});
  const auto upload = [&](unsigned seed) {
    std::minstd_rand random(seed);
    std::deque<std::pair<bulkhead::Permit, std::size_t>> uploads;
    std::size_t peak = 0;
    for (const auto end = Clock::now() + effort.window; Clock::now() < end;) {
      const std::size_t bytes = 1 + random() % (8 * megabyte);
      if (auto permit = executor.lane(0).try_acquire("tenant", {.bytes = bytes})) {
        peak = std::max(peak, held += bytes);
        uploads.emplace_back(std::move(*permit), bytes);
      } else if (!uploads.empty()) {
        held -= uploads.front().second;
        uploads.pop_front();
      }
    }
    for (const auto& [permit, bytes] : uploads) {
      held -= bytes;
    }
    return peak;
  };
  std::array<std::future<std::size_t>, 4> peaks;
  for (unsigned thread = 0; thread < peaks.size(); ++thread) {
    peaks.at(thread) = std::async(std::launch::async, upload, thread + 1);
  }
  std::size_t peak = 0;
  for (auto& each : peaks) {
    peak = std::max(peak, each.get());
  }
  return 100 * static_cast<double>(peak) / most;
}

}  // namespace
}  // namespace overload

void add_overload_rows() {
  using overload::Goal;
  using overload::Policy;
  using std::chrono::milliseconds;
  std::vector policies{Policy::bulkhead, Policy::plain_bound};
#ifdef BULKHEAD_PERF_FOLLY
  policies.push_back(Policy::codel);
#endif
  std::vector with_best = policies;
  with_best.push_back(Policy::best_fixed);
  const overload::Seconds second = 5 * effort.window;
  const overload::Phase steady{8 * second, 6 * second, 8};
  const overload::Phase narrow{8 * second, 3 * second, 8};
  const overload::Phase wide{8 * second, 3 * second, 32};
  std::vector<overload::Load> deadlines;
  std::vector<overload::Load> targets;
  std::vector<overload::Load> limits;
  for (const char* spread : overload::spreads) {
    targets.push_back({Goal::target_wait, spread, 0.7, milliseconds(20), 8, {steady}, policies});
    for (const double factor : {1.3, 2.0, 3.0, 10.0}) {
      deadlines.push_back(
          {Goal::deadline, spread, factor, milliseconds(20), 8, {steady}, policies});
      targets.push_back(deadlines.back());
      targets.back().goal = Goal::target_wait;
    }
    limits.push_back({Goal::min_concurrency,
                      spread,
                      1.5,
                      milliseconds(10),
                      64,
                      {narrow, wide, narrow},
                      with_best});
  }
  overload::add_experiment("deadline", deadlines);
  overload::add_experiment("target_wait", targets);
  add_figure("overload/target_wait,burst,refused/bulkhead", "percent",
             overload::percent_of_burst_refused)
      ->Repetitions(1);
  overload::add_experiment("min_concurrency", limits);
  for (const bool is_fair : {false, true}) {
    const std::string row = is_fair ? "overload/max_bytes,fair,peak/" : "overload/max_bytes,peak/";
    for (const bool has_budget : {true, false}) {
      add_figure(row + (has_budget ? "bulkhead" : "plain-bound"), "percent", [=] {
        return overload::peak_percent_of_bytes(has_budget, is_fair);
      })->Repetitions(1);
    }
  }
}

}  // namespace perf
