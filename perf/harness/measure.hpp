#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

// Registers benchmarks with Google Benchmark. A name is "group/row/contender".
namespace perf {

using State = benchmark::State;

/// The size of the benchmarks whose length Google Benchmark does not choose.
struct Effort {
  /// How long the arrivals of a server load last. Other fixed lengths are multiples of it.
  std::chrono::nanoseconds window = std::chrono::milliseconds(200);
  bool smoke = false;

  [[nodiscard]] int scaled(int count) const { return smoke ? count / 100 : count; }
};

/// Set from the flags, before any benchmark is registered.
inline Effort effort;

/// Registers `run`. Each run has a new thread, so it inherits no affinity and no thread-local
/// cache.
benchmark::internal::Benchmark* add(const std::string& name, std::function<void(State&)> run);
/// A benchmark whose result is the wall time of an iteration.
void add_timed(const std::string& name, std::function<void(State&)> run);
/// A benchmark of one iteration, whose result is no wall time and so goes in `counter`.
benchmark::internal::Benchmark* add_figure(const std::string& name, const char* counter,
                                           std::function<double()> measure);

/// Calls `step` for long enough to start lazy threads and fill caches.
void warm_up(const std::function<void()>& step);

/// Each call of `step` is an iteration.
template <class Step>
void time_each(State& state, Step step) {
  warm_up(step);
  for ([[maybe_unused]] const auto iteration : state) {
    step();
  }
}

/// Each call of `step(thread)` is `batch` iterations, and the threads share one budget of calls.
/// Google Benchmark's own threads would each time a fixed share. With more threads than cores,
/// the mean of those times is less than the time that the whole took.
void time_on_threads(State& state, int threads, std::int64_t batch,
                     const std::function<void(int thread)>& step);

}  // namespace perf
