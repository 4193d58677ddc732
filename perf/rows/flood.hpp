#pragma once

#include "contenders/contender.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>

namespace perf {

/// Keeps a backlog in one lane for as long as it lives. Each task posts its successor, so no
/// submitting thread competes for the CPUs.
class Flood {
 public:
  static constexpr int backlog = 64;

  /// A task calls `step` `steps` times, or fewer if the flood ends.
  Flood(std::function<void(Job)> post, Job step, std::int64_t steps = 1)
      : post_(std::move(post)), step_(std::move(step)), steps_(steps) {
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
  [[nodiscard]] int steps_done() const { return steps_done_; }

 private:
  void post_one() {
    post_([this] {
      if (stopped_) {
        --chains_;
        return;
      }
      for (std::int64_t i = 0; i < steps_ && !stopped_; ++i) {
        step_();
        ++steps_done_;
      }
      post_one();
    });
  }

  std::function<void(Job)> post_;
  Job step_;
  std::int64_t steps_;
  std::atomic<bool> stopped_ = false;
  std::atomic<int> chains_ = backlog;
  std::atomic<int> steps_done_ = 0;
};

}  // namespace perf
