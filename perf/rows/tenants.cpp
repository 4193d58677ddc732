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
/// themselves. Returns the largest error in a lane's part of that time, in percent.
double share_error(int shared_workers) {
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
    floods.emplace_back(post, [&spent, i, work = std::chrono::microseconds(task_us[i])] {
      const auto start = Clock::now();
      compute(work);
      spent[i] += to_ns(Clock::now() - start);
    });
  }
  std::this_thread::sleep_for(effort.window / 4);
  std::ranges::for_each(spent, [](auto& time) { time = 0; });
  std::this_thread::sleep_for(2 * effort.window);
  std::ranges::for_each(floods, &Flood::stop);

  const std::array<double, shares.size()> times{spent[0], spent[1], spent[2]};
  const double total = std::max(1.0, times[0] + times[1] + times[2]);
  double worst = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    worst = std::max(worst, std::abs(times[i] / total / (shares[i] / all_shares) - 1));
  }
  return 100 * worst;
}

/// Hot keys fill all that they can reach with stuck tasks. Then 1,000 other tenants try one task
/// each. Returns the percentage refused, over 40 choices of hot keys.
double innocents_refused(int hot_keys, int hand_size) {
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
  return 100.0 * refused / choices / innocents;
}

}  // namespace

void add_tenant_rows() {
  for (const int lanes : {10, 1000, 10'000}) {
    const BurstLoad load{.shape = {1, lanes, 1}, .burst = 50'000, .shared_workers = 8};
    for (const Contender& contender : {ours(), strand_peer()}) {
      add_bursts("tenants/" + std::to_string(lanes) + "-lanes/" + contender.name, load, contender);
    }
  }
  for (const int hot_keys : {1, 4}) {
    const std::string row = "tenants/refused," + std::to_string(hot_keys) + "-hot";
    add_figure(row + "/bulkhead", "percent", [=] {
      return innocents_refused(hot_keys, 3);
    })->Repetitions(1);
    add_figure(row + "/plain-hashing", "percent", [=] {
      return innocents_refused(hot_keys, 1);
    })->Repetitions(1);
  }
  for (const int workers : {1, 4}) {
    add_figure("accuracy/shares," + std::to_string(workers) + "-shared/bulkhead", "percent",
               [workers] { return share_error(workers); });
  }
}

}  // namespace perf
