#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <stdexcept>
#include <vector>

// Reading time, spending it, and summing it up.
namespace perf {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::nanoseconds;

/// Throws if a benchmark did not do what it set out to measure.
inline void require(bool holds, const char* otherwise) {
  if (!holds) {
    throw std::runtime_error(otherwise);
  }
}

inline double to_ns(Nanoseconds time) { return static_cast<double>(time.count()); }
inline double to_us(Nanoseconds time) { return to_ns(time) / 1e3; }

inline Nanoseconds cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Nanoseconds(time.tv_nsec);
}

/// The CPU time that a spinning thread used between two readings of the clock. A long gap means
/// that it was preempted. The thread's CPU clock would be exact, but reading it is a system call
/// that lets the scheduler end the thread's slice early.
inline Nanoseconds spun(Clock::time_point from, Clock::time_point to) {
  return std::min<Nanoseconds>(to - from, std::chrono::microseconds(1));
}

/// Spins for `time` of CPU, so that a preempted task still owes the rest. Returns the time used.
/// Inlined, it would make the tiny task save registers.
[[gnu::noinline]] inline Nanoseconds compute(Nanoseconds time) {
  Nanoseconds used{};
  for (auto last = Clock::now(); used < time;) {
    const auto now = Clock::now();
    used += spun(last, now);
    last = now;
  }
  return used;
}

/// `q` is from 0 to 1, and `values` is not empty.
inline double quantile(std::vector<double> values, double q) {
  const auto rank = static_cast<std::ptrdiff_t>(q * static_cast<double>(values.size()));
  const auto nth = values.begin() + std::min(rank, std::ssize(values) - 1);
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

}  // namespace perf
