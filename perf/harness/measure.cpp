#include "harness/measure.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <stdexcept>

namespace perf {

std::chrono::nanoseconds cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

double resident_bytes() {
  double size = 0;
  double resident = 0;
  double file_backed = 0;
  std::ifstream statm("/proc/self/statm");
  require(static_cast<bool>(statm >> size >> resident >> file_backed), "cannot read statm");
  return (resident - file_backed) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double quantile(std::vector<double> values, double q) {
  std::ranges::sort(values);
  const double rank = q * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  const std::size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], rank - static_cast<double>(below));
}

[[gnu::noinline]] void compute(std::uint64_t steps) {
  std::uint64_t value = steps;
  for (std::uint64_t i = 0; i < steps; ++i) {
    value = value * value + 1;
    asm volatile("" : "+r"(value));
  }
}

std::uint64_t steps_for(std::chrono::nanoseconds time) {
  static const double ns_per_step = [] {
    constexpr std::uint64_t steps = 100'000;
    double fastest = std::numeric_limits<double>::max();
    for (int attempt = 0; attempt < 50; ++attempt) {
      const auto start = Clock::now();
      compute(steps);
      fastest = std::min(fastest, to_ns(Clock::now() - start));
    }
    return fastest / steps;
  }();
  return static_cast<std::uint64_t>(to_ns(time) / ns_per_step);
}

void require(bool holds, const char* otherwise) {
  if (!holds) {
    throw std::runtime_error(otherwise);
  }
}

}  // namespace perf
