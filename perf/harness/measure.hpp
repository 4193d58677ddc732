#pragma once

#include "harness/suite.hpp"

#include <chrono>
#include <cstdint>
#include <ctime>
#include <vector>

namespace perf {

using Clock = std::chrono::steady_clock;

inline double to_ns(std::chrono::nanoseconds time) { return static_cast<double>(time.count()); }
inline double to_us(std::chrono::nanoseconds time) { return to_ns(time) / 1e3; }

std::chrono::nanoseconds cpu_time(clockid_t clock);
double resident_bytes();
/// `q` is from 0 to 1, and `values` is not empty.
double quantile(std::vector<double> values, double q);

/// Work is a count of dependent steps, not a span of time, so a preempted task still owes it all.
void compute(std::uint64_t steps);
/// The first call calibrates. Make it before any trial starts, so that all do the same work.
std::uint64_t steps_for(std::chrono::nanoseconds time);

/// Throws if a trial did not do what it set out to measure.
void require(bool holds, const char* otherwise);

/// Nanoseconds for each call of `step`, after a warm-up. It reads the clock once in `batch` calls.
template <class Step>
double time_each(const Effort& effort, int batch, Step step) {
  const auto run_for = [&](std::chrono::nanoseconds time) {
    const auto start = Clock::now();
    double calls = 0;
    std::chrono::nanoseconds elapsed{};
    do {
      for (int i = 0; i < batch; ++i) {
        step();
      }
      calls += batch;
      elapsed = Clock::now() - start;
    } while (elapsed < time);
    return to_ns(elapsed) / calls;
  };
  run_for(effort.time / 4);
  return run_for(effort.time);
}

}  // namespace perf
