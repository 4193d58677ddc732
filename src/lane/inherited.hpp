#pragma once

#include <bulkhead/detail/future_state.hpp>

#include <cstdlib>

// FORK. A child process inherits executors whose threads are gone and whose locks may be held. The
// fork handler seals their lanes, so submissions are refused with no check of their own. Any other
// call that could wait or take a lock asks `is_inherited` first. Such an executor is never freed.
namespace bulkhead::detail {

/// `executor/registry.cpp` defines it.
[[gnu::cold]] bool is_among_inherited(const Runtime* executor) noexcept;

/// Whether a parent process made the executor. It takes no lock, and `executor` may dangle.
inline bool is_inherited(const Runtime* executor) noexcept {
  return has_inherited_executors && is_among_inherited(executor);
}

/// For an executor's thread whose user code has returned. If that code forked and this is the
/// child, the process exits with status 0, as it does when its only `std::thread` returns.
inline void exit_if_inherited(const Runtime& executor) noexcept {
  if (is_inherited(&executor)) [[unlikely]] {
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): the other threads stayed in the parent.
  }
}

}  // namespace bulkhead::detail
