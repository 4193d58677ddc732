#pragma once

#include "platform/sync.hpp"

#include <algorithm>
#include <cstdint>

namespace bulkhead::detail {

/// Polls for the end of another thread's short scope, which makes no wake-up call. It sleeps
/// between polls, because a thread in `SCHED_IDLE` that yields may lose its CPU for seconds.
template <class Condition>
void sleep_while(Condition condition) noexcept {
  constexpr Nanos first_sleep = 20 * microsecond;
  constexpr Nanos longest_sleep = millisecond;
  for (Nanos length = first_sleep; condition(); length = std::min(2 * length, longest_sleep)) {
    const Atomic<std::uint32_t> never_woken;
    futex_wait(never_woken.address(), never_woken.load(relaxed), now() + length);
  }
}

}  // namespace bulkhead::detail
