#pragma once

#include "platform/sync.hpp"

#include <climits>
#include <utility>

namespace bulkhead::model {

/// Raised once, and waited for. It releases and acquires, and orders nothing more.
class Signal {
 public:
  void raise() noexcept {
    const void* word = raised_.address();
    raised_.store(1, detail::releasing);
    wake(word, INT_MAX);
  }
  void wait() const noexcept {
    while (raised_.load(detail::acquiring) == 0) {
      sleep(raised_.address(), 0, detail::never);
    }
  }

 private:
  detail::Atomic<std::uint32_t> raised_;
};

/// A thread of the checker, joined when it is destroyed.
class Actor {
 public:
  explicit Actor(std::function<void()> body) {
    start_thread([this, body = std::move(body)]() mutable {
      std::exchange(body, nullptr)();
      ended_.raise();
    });
  }
  ~Actor() { join(); }

  void join() const noexcept { ended_.wait(); }

 private:
  Signal ended_;
};

}  // namespace bulkhead::model
