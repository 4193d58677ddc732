#include <bulkhead/bulkhead.hpp>

#include <chrono>

extern "C" [[gnu::visibility("default")]] int sum_up_to(int last) {
  int sum = 0;
  const bulkhead::Executor executor({.partitions = 2});
  for (int value = 1; value <= last; ++value) {
    sum += executor.run(value, [value] { return value; }, {.timeout = std::chrono::hours(1)}).get();
  }
  return sum;
}
