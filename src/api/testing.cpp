#include "executor/core.hpp"

#include <bulkhead/testing.hpp>

#include <algorithm>

namespace bulkhead {

using detail::Core;

ManualExecutor::ManualExecutor(const Options& options) : Executor(options, Threads::none) {}

// These hold their own reference, because a task or callback may destroy the executor meanwhile.

bool ManualExecutor::run_one() { return Core::of(runtime()).share()->manual_driver().run_one(); }

std::size_t ManualExecutor::run_ready() {
  const auto core = Core::of(runtime()).share();
  std::size_t count = 0;
  while (core->manual_driver().run_one()) {
    ++count;
  }
  return count;
}

void ManualExecutor::advance(Duration length) {
  const auto core = Core::of(runtime()).share();
  core->manual_driver().advance_to(
      std::min(detail::after(core->clock().now(), length.count()), detail::never / 2));
}

std::chrono::steady_clock::time_point ManualExecutor::now() const noexcept {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(runtime().clock().now()));
}

}  // namespace bulkhead
