#include <bulkhead/bulkhead.hpp>

#include <array>
#include <chrono>

// Far more than glibc reserves for plugins that use the initial-exec model.
[[gnu::visibility("default")]] thread_local std::array<int, 16384> scratch;

extern "C" [[gnu::visibility("default")]] int sum_up_to(int last) {
  int sum = 0;
  const bulkhead::Executor executor({.partitions = 2});
  for (int value = 1; value <= last; ++value) {
    const auto task = [value] { return scratch.back() = value; };
    sum += executor.run(value, task, {.timeout = std::chrono::hours(1)}).get();
  }
  return sum;
}
