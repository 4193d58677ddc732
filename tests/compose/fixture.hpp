#pragma once

#include "support/rig.hpp"

#include <bulkhead/testing.hpp>

#include <coroutine>
#include <exception>
#include <utility>
#include <vector>

namespace bulkhead::test {

/// A manual executor with one lane, and the reasons that its `on_error` was given.
struct ManualRig {
  explicit ManualRig(LaneOptions options)
      : executor({.lanes = {std::move(options)}, .on_error = [this](const Failure& failure) {
                    reported.push_back(failure.reason);
                  }}) {}
  ManualRig(int slots, int queue_capacity)
      : ManualRig({.name = "db", .max_concurrency = slots, .queue_capacity = queue_capacity}) {}

  [[nodiscard]] Clock::duration elapsed() const { return executor.now() - start; }
  [[nodiscard]] Counts counts() const { return counts_of(executor.stats().lanes.front()); }

  std::vector<Reason> reported;
  ManualExecutor executor;
  Lane lane = executor.lane(0);
  Clock::time_point start = executor.now();
};

/// A coroutine that starts at once and frees itself.
struct Spawned {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    Spawned get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };

  std::coroutine_handle<> handle;
};

}  // namespace bulkhead::test
