// Many tenants on few threads: fair shares, thousands of lanes, and shuffle sharding.
#include "rows/flood.hpp"
#include "rows/rows.hpp"

#include <bulkhead/bulkhead.hpp>

#include <cmath>
#include <deque>
#include <latch>

namespace perf {
namespace {

/// Three backlogged lanes have shares of 1, 2 and 4, and tasks of 1,000, 10 and 100 µs, which time
/// themselves. The reading is the largest error in a lane's part of that time, in percent.
Readings share_error(int shared_workers, const Effort& effort) {
  constexpr std::array shares{1, 2, 4};
  constexpr std::array task_us{1000, 10, 100};
  constexpr double all_shares = shares[0] + shares[1] + shares[2];
  bulkhead::Options options{.shared_workers = shared_workers};
  for (const int share : shares) {
    options.lanes.push_back({.name = "share-" + std::to_string(share),
                             .max_concurrency = shared_workers,
                             .workers = 0,
                             .share = share});
  }
  std::array<std::atomic<double>, shares.size()> spent{};
  const bulkhead::Executor executor(options);
  std::deque<Flood> floods;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const auto post = [lane = executor.lane(i)](Job job) {
      require(static_cast<bool>(lane.post(std::move(job))), "refused");
    };
    floods.emplace_back(post,
                        [&spent, i, steps = steps_for(std::chrono::microseconds(task_us[i]))] {
                          const auto start = Clock::now();
                          compute(steps);
                          spent[i] += to_ns(Clock::now() - start);
                        });
  }
  std::this_thread::sleep_for(effort.time);
  std::ranges::for_each(spent, [](auto& time) { time = 0; });
  std::this_thread::sleep_for(10 * effort.time);
  std::ranges::for_each(floods, &Flood::stop);

  const std::array<double, shares.size()> times{spent[0], spent[1], spent[2]};
  const double total = std::max(1.0, times[0] + times[1] + times[2]);
  double worst = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    worst = std::max(worst, std::abs(times[i] / total / (shares[i] / all_shares) - 1));
  }
  return {100 * worst};
}

/// Hot keys fill all that they can reach with stuck tasks. Then 1,000 other tenants try one task
/// each. The reading is the percentage refused, over 40 choices of hot keys.
Trial innocents_refused(int hot_keys, int hand_size) {
  const auto measure = [=](const Effort& effort) -> Readings {
    constexpr int innocents = 1000;
    const int choices = effort.smoke ? 1 : 40;
    int refused = 0;
    for (int choice = 0; choice < choices; ++choice) {
      std::latch released(1);
      const bulkhead::Executor executor({.partitions = 32, .hand_size = hand_size});
      for (int hot = 0; hot < hot_keys; ++hot) {
        const std::string key = "hot-" + std::to_string(choice * hot_keys + hot);
        while (executor.post(key, [&] { released.wait(); })) {
        }
      }
      for (int tenant = 0; tenant < innocents; ++tenant) {
        const auto result = executor.run("tenant-" + std::to_string(tenant), [] {});
        refused += result.admission() ? 0 : 1;
        result.wait();
      }
      released.count_down();
    }
    return {100.0 * refused / choices / innocents};
  };
  return {std::to_string(hot_keys) + " hot keys, hands of " + std::to_string(hand_size), measure,
          true};
}

Method on_eight_threads(int lanes, int burst = 50'000) {
  return bursts({.shape = {1, lanes, 1}, .burst = burst, .shared_workers = 8});
}

}  // namespace

void add_tenant_rows(Suite& suite) {
  for (const int workers : {1, 4}) {
    const std::string name = "share/worst error, shared workers: " + std::to_string(workers);
    const auto measure = [workers](const Effort& effort) { return share_error(workers, effort); };
    suite.rows.push_back({name, "%", {ours().name, {name, measure}}, {}, at_most(10)});
  }

  for (const int lanes : {10, 100, 1000, 10'000}) {
    const Method method = on_eight_threads(lanes);
    suite.rows.push_back({"tenants/" + std::to_string(lanes) + " lanes on 8 threads, or strands",
                          "ns",
                          method.of(ours()),
                          {method.of(strand_peer())},
                          ratio_of(2)});
  }
  suite.rows.back().headline = "post, 10,000 lanes or strands on 8 threads";
  // Each of 10,000 lanes gets 5 tasks a burst, and then 100, which is the default queue.
  for (const int burst : {50'000, 1'000'000}) {
    suite.rows.push_back(
        {"tenants/cost per task with 10000 lanes, bursts of " + std::to_string(burst),
         "ns",
         on_eight_threads(10'000, burst).of(ours()),
         {on_eight_threads(10, burst).baseline("with 10 lanes")},
         cost_within(2)});
  }

  for (const int hot_keys : {1, 4}) {
    suite.rows.push_back(
        {"shuffle/innocents refused, hands of 3 in 32, hot keys: " + std::to_string(hot_keys),
         "%",
         {ours().name, innocents_refused(hot_keys, 3)},
         {{"plain hashing", innocents_refused(hot_keys, 1)}}});
  }
}

}  // namespace perf
