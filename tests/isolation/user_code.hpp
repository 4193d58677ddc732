#pragma once

#include <bulkhead/bulkhead.hpp>

#include <chrono>
#include <coroutine>
#include <functional>
#include <stop_token>
#include <utility>

#include "support/outcomes.hpp"
#include "support/waiting.hpp"

// Ways to have the library run a test's code outside a task's body.
namespace bulkhead::test {

/// As a `wait_for_room`, an untimed wait.
inline constexpr auto for_ever = std::chrono::nanoseconds::max();

using StoppableJob = std::function<void(std::stop_token)>;

/// A callback that ignores how its task ended.
inline std::function<void(Future<void>)> calling(Job action) {
  return [action = std::move(action)](Future<void> future) {
    outcome(future);
    action();
  };
}

/// A task that registers `on_stop` with its token and then waits at the gate.
inline StoppableJob watching_its_token(const Gate& gate, Job on_stop) {
  return [wait = gate.task(), on_stop = std::move(on_stop)](const std::stop_token& token) {
    const std::stop_callback callback(token, on_stop);
    wait();
  };
}

/// Owns a coroutine that starts at once, and whose exceptions go to whoever resumed it.
class Coroutine {
 public:
  struct promise_type {
    Coroutine get_return_object() {
      return Coroutine(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };

  Coroutine(Coroutine&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  ~Coroutine() {
    if (frame_) {
      frame_.destroy();
    }
  }

 private:
  explicit Coroutine(std::coroutine_handle<> frame) : frame_(frame) {}

  std::coroutine_handle<> frame_;
};

/// Calls `action` once the future is ready, however its task ended.
inline Coroutine resuming_with(Future<void> future, Job action) {
  try {
    co_await future;
  } catch (const std::runtime_error&) {  // Only the resumption matters.
  }
  action();
}

}  // namespace bulkhead::test
