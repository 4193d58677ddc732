#pragma once

#include "contenders/contender.hpp"

#include <atomic>
#include <functional>
#include <thread>
#include <utility>

namespace perf {

/// Keeps a backlog in one lane for as long as it lives. Each task posts its successor, so no
/// submitting thread competes for the CPUs.
class Flood {
 public:
  static constexpr int backlog = 64;

  Flood(std::function<void(Job)> post, Job body) : post_(std::move(post)), body_(std::move(body)) {
    for (int i = 0; i < backlog; ++i) {
      post_one();
    }
  }

  ~Flood() {
    stop();
    while (chains_ != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void stop() { stopped_ = true; }
  [[nodiscard]] double completed() const { return completed_; }

 private:
  void post_one() {
    post_([this] {
      if (stopped_) {
        --chains_;
        return;
      }
      body_();
      ++completed_;
      post_one();
    });
  }

  std::function<void(Job)> post_;
  Job body_;
  std::atomic<bool> stopped_ = false;
  std::atomic<int> chains_ = backlog;
  std::atomic<int> completed_ = 0;
};

}  // namespace perf
