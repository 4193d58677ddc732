// A user's bug, which ThreadSanitizer must still report: two tasks write one variable with nothing
// to order them. The argument says where they run.
#include <bulkhead/bulkhead.hpp>

#include <atomic>
#include <cstddef>
#include <string_view>
#include <thread>

#include "expect.hpp"

int racy_total = 0;

int main(int argc, char** argv) {
  expect(argc == 2, "an argument: one-lane or two-lanes");
  const std::size_t second_lane = std::string_view(argv[1]) == "two-lanes" ? 1 : 0;
  bulkhead::Executor executor({.partitions = 2, .each = {.max_concurrency = 2}});

  // Relaxed, so that it makes the tasks overlap and take turns, but orders nothing.
  std::atomic<int> step = 0;
  const auto wait_for_step = [&](int wanted) {
    while (step.load(std::memory_order_relaxed) < wanted) {
      std::this_thread::yield();
    }
  };
  const auto add_at_step = [&](int turn) {
    step.fetch_add(1, std::memory_order_relaxed);
    wait_for_step(turn);
    ++racy_total;
    step.fetch_add(1, std::memory_order_relaxed);
    wait_for_step(4);
  };
  auto first = executor.lane(0).run([&] { add_at_step(2); });
  auto second = executor.lane(second_lane).run([&] { add_at_step(3); });
  first.get();
  second.get();
}
