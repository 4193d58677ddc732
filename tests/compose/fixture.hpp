#pragma once

#include <coroutine>
#include <exception>

#include "support/manual_rig.hpp"

namespace bulkhead::test {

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
