#include "harness/measure.hpp"

#include "harness/clock.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>
#include <latch>
#include <thread>
#include <utility>
#include <vector>

namespace perf {

benchmark::internal::Benchmark* add(const std::string& name, std::function<void(State&)> run) {
  return benchmark::RegisterBenchmark(name.c_str(), [name, run = std::move(run)](State& state) {
    auto result = std::async(std::launch::async, run, std::ref(state));
    try {
      require(result.wait_for(std::chrono::minutes(2) + 20 * effort.window) ==
                  std::future_status::ready,
              "it hangs");
      result.get();
    } catch (const std::exception& error) {
      // Its threads may still run, and would disturb every later benchmark.
      std::cerr << "bench: " << name << " failed: " << error.what() << '\n';
      std::_Exit(EXIT_FAILURE);
    }
  });
}

void add_timed(const std::string& name, std::function<void(State&)> run) {
  add(name, std::move(run))->UseRealTime()->MeasureProcessCPUTime();
}

benchmark::internal::Benchmark* add_figure(const std::string& name, const char* counter,
                                           std::function<double()> measure) {
  const auto run = [counter, measure = std::move(measure)](State& state) {
    while (state.KeepRunning()) {
      state.counters[counter] = measure();
    }
  };
  return add(name, run)->Iterations(1)->MeasureProcessCPUTime()->Unit(benchmark::kMillisecond);
}

void warm_up(const std::function<void()>& step) {
  const auto until = Clock::now() + effort.window / 25;
  do {
    step();
  } while (Clock::now() < until);
}

void time_on_threads(State& state, int threads, std::int64_t batch,
                     const std::function<void(int thread)>& step) {
  const auto calls = std::max<std::int64_t>(threads, (state.max_iterations + batch - 1) / batch);
  alignas(64) std::atomic<std::int64_t> calls_left = calls - threads;
  std::latch warm(threads);
  std::latch started(1);
  std::latch finished(threads);
  std::vector<std::jthread> callers;
  callers.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    callers.emplace_back([&, thread] {
      warm_up([&] { step(thread); });
      warm.count_down();
      started.wait();
      do {
        step(thread);
      } while (calls_left-- > 0);
      finished.count_down();
    });
  }
  warm.wait();
  while (state.KeepRunningBatch(calls * batch)) {
    started.count_down();
    finished.wait();
  }
}

}  // namespace perf
