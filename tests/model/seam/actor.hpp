#pragma once

#include "platform/sync.hpp"

#include <climits>
#include <memory>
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

/// A thread of the checker. The destructor joins it, unless it is the caller.
class Actor {
 public:
  explicit Actor(std::function<void()> body)
      : thread_(start_thread([ended = ended_, body = std::move(body)]() mutable {
          std::exchange(body, nullptr)();
          ended->raise();
        })) {}
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  ~Actor() {
    if (thread_ != this_thread()) {
      join();
    }
  }

  void join() const noexcept { ended_->wait(); }

 private:
  std::shared_ptr<Signal> ended_ = std::make_shared<Signal>();
  int thread_;
};

}  // namespace bulkhead::model
