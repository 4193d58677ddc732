#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

// Waiting for events rather than for time, so that tests hold on a loaded machine.
namespace bulkhead::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// How long to wait for something that must happen. Only a failing test waits this long.
inline constexpr std::chrono::seconds patience{30};

/// How long to watch for something that must not happen.
inline constexpr std::chrono::milliseconds a_moment{10};

/// Polls a condition that nothing announces. False if it did not come true within `patience`.
[[nodiscard]] inline bool eventually(const std::function<bool()>& condition) {
  const auto give_up = Clock::now() + patience;
  while (!condition()) {
    if (Clock::now() > give_up) {
      return false;
    }
    std::this_thread::sleep_for(50us);
  }
  return true;
}

/// Keeps a CPU busy, as a task that computes does.
inline void spin_for(std::chrono::nanoseconds length) {
  const auto end = Clock::now() + length;
  while (Clock::now() < end) {
  }
}

/// Holds threads until the test lets them go. It opens when it is destroyed, so declare it after
/// the executor: a test that fails early then still ends.
class Gate {
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    int arrivals = 0;
    int let_through = 0;
    bool open = false;
  };

 public:
  /// A plain task that waits at the gate. It may outlive the gate.
  class Task {
   public:
    explicit Task(std::shared_ptr<State> state) : state_(std::move(state)) {}

    void operator()() const {
      std::unique_lock lock(state_->mutex);
      const int turn = state_->arrivals++;
      state_->changed.notify_all();
      state_->changed.wait(lock, [&] { return state_->open || turn < state_->let_through; });
    }

   private:
    std::shared_ptr<State> state_;
  };

  Gate() = default;
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  [[nodiscard]] Task task() const { return Task(state_); }

  /// Lets everybody go, now and later.
  void open() const {
    const std::lock_guard lock(state_->mutex);
    state_->open = true;
    state_->changed.notify_all();
  }

  /// Lets one more thread go, in the order of arrival.
  void let_one_through() const {
    const std::lock_guard lock(state_->mutex);
    ++state_->let_through;
    state_->changed.notify_all();
  }

  /// How many threads have ever come to the gate.
  [[nodiscard]] int arrivals() const {
    const std::lock_guard lock(state_->mutex);
    return state_->arrivals;
  }

  /// Waits for that many arrivals. False if they did not come within `patience`.
  [[nodiscard]] bool reached_by(int count) const {
    std::unique_lock lock(state_->mutex);
    return state_->changed.wait_for(lock, patience, [&] { return state_->arrivals >= count; });
  }

 private:
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace bulkhead::test
