#pragma once

#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/rig.hpp"

// Open-loop load on one lane, in simulated time. A request is a permit that is held for a run time.
namespace bulkhead::test {

using Seconds = std::chrono::duration<double>;

enum class Spread : std::uint8_t { fixed, exponential, heavy_tailed };
inline constexpr std::array spreads{Spread::fixed, Spread::exponential, Spread::heavy_tailed};

inline Options one_lane(LaneOptions lane) {
  lane.name = "db";
  return {.lanes = {std::move(lane)}, .on_error = ignore_failure};
}

/// Poisson arrivals of one kind of request.
struct Stream {
  double rate = 0;
  Seconds mean = 20ms;
  Spread spread = Spread::fixed;
  std::optional<Duration> budget{};  ///< Gives each request a deadline.
  std::optional<Duration> timeout{};
  std::string key{};
  int keys = 1;  ///< With more than one, each request has a random one.
  int weight = 1;
};

/// What became of a stream's requests during one `Simulation::run`.
struct Served {
  double offered = 0;
  double refused = 0;
  double dropped = 0;
  double in_time = 0;
  std::vector<Seconds> waits;

  [[nodiscard]] Seconds p99_wait() {
    std::ranges::sort(waits);
    return waits.at(waits.size() * 99 / 100);
  }
};

class Simulation {
 public:
  explicit Simulation(LaneOptions options, unsigned seed = 1)
      : executor_(one_lane(std::move(options))), random_(seed) {}
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() {
    while (!calls_.empty()) {
      run_all(1s, {});
    }
  }

  /// Beyond `best` calls at once, the dependency's throughput falls in proportion to their number.
  void congest_beyond(int best) { best_ = best; }

  Served run(Seconds length, const Stream& stream) { return run_all(length, {stream})[0]; }

  std::vector<Served> run_all(Seconds length, const std::vector<Stream>& streams) {
    served_.assign(std::max(served_.size(), streams.size()), {});
    lowest_limit_ = highest_limit_ = limit();
    const Time end = executor_.now() + Duration(length);
    std::multimap<Time, std::size_t> arrivals{{end, streams.size()}};
    const auto schedule = [&](std::size_t index) {
      const Seconds gap(std::exponential_distribution(streams[index].rate)(random_));
      arrivals.emplace(executor_.now() + Duration(gap), index);
    };
    for (std::size_t index = 0; index < streams.size(); ++index) {
      schedule(index);
    }
    for (int count = 0; executor_.now() < end; ++count) {
      const auto [time, index] = *arrivals.begin();
      arrivals.erase(arrivals.begin());
      advance_to(time);
      if (index < streams.size()) {
        submit(streams[index], index);
        schedule(index);
      }
      if (count % 64 == 0) {
        lowest_limit_ = std::min(lowest_limit_, limit());
        highest_limit_ = std::max(highest_limit_, limit());
      }
    }
    return served_;
  }

  [[nodiscard]] Lane lane() const { return executor_.lane(0); }
  [[nodiscard]] int limit() const { return executor_.stats().lanes[0].limit; }
  /// During the last `run`.
  [[nodiscard]] int lowest_limit() const { return lowest_limit_; }
  [[nodiscard]] int highest_limit() const { return highest_limit_; }

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Call {
    Permit permit;
    std::size_t stream;
    bool is_in_time;
  };

  void advance_to(Time time) {
    while (!calls_.empty() && calls_.begin()->first <= time) {
      executor_.advance(calls_.begin()->first - executor_.now());
      Call call = std::move(calls_.extract(calls_.begin()).mapped());
      served_[call.stream].in_time += call.is_in_time ? 1 : 0;
      call.permit.release();
      executor_.run_ready();
    }
    executor_.advance(time - executor_.now());
  }

  Seconds draw_run_time(const Stream& stream) {
    if (stream.spread == Spread::exponential) {
      return stream.mean * std::exponential_distribution(1.0)(random_);
    }
    return stream.spread == Spread::fixed
               ? stream.mean
               : stream.mean * std::lognormal_distribution(-0.5, 1.0)(random_);
  }

  void submit(const Stream& stream, std::size_t index) {
    const Time submitted = executor_.now();
    const Time deadline = stream.budget ? submitted + *stream.budget : Time::max();
    TaskOptions options{.weight = stream.weight, .timeout = stream.timeout};
    if (stream.budget) {
      options.deadline = deadline;
    }
    const Seconds work = draw_run_time(stream);
    Future<Permit> future =
        lane().acquire(stream.key + std::to_string(random_() % stream.keys), options);
    served_[index].offered += 1;
    if (!future.admission()) {
      served_[index].refused += 1;
      return;
    }
    future.on_done([=, this, timeout = stream.timeout](Future<Permit> done) {
      try {
        Permit permit = done.get();
        const double crowding = std::max(static_cast<double>(calls_.size() + 1) / best_, 1.0);
        const Duration length = work * crowding * crowding;
        const Time end = executor_.now() + length;
        const Time limit = timeout ? executor_.now() + *timeout : deadline;
        served_[index].waits.emplace_back(executor_.now() - submitted);
        calls_.emplace(std::min(end, limit), Call{std::move(permit), index, end < limit});
      } catch (const Error&) {
        served_[index].dropped += 1;
      }
    });
  }

  std::vector<Served> served_;
  std::multimap<Time, Call> calls_;  // By when they end.
  ManualExecutor executor_;
  std::mt19937 random_;
  int best_ = 1 << 20;
  int lowest_limit_ = 0;
  int highest_limit_ = 0;
};

/// Runs `test(spread, is_fair)` for each spread of run times, in a plain lane and in a fair one.
inline void for_each_kind(const std::function<void(Spread, bool)>& test) {
  for (const Spread spread : spreads) {
    for (const bool is_fair : {false, true}) {
      SCOPED_TRACE(testing::Message()
                   << "spread " << static_cast<int>(spread) << (is_fair ? ", fair" : ""));
      test(spread, is_fair);
    }
  }
}

}  // namespace bulkhead::test
