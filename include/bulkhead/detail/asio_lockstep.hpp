#pragma once

#include <chrono>
#include <thread>
#include <utility>

namespace bulkhead::detail {

/// On one CPU the woken loop can preempt a worker after every tiny task, so that no batch forms and
/// each task costs two context switches. Yielding lets the worker go on. But it can cost the loop a
/// scheduler slice, so it starts only after a fast run of such wake-ups, and stops at a slow one.
class Lockstep {
 public:
  /// Call it before taking each batch.
  void avoid(bool overtook_sender) noexcept {
    if (!overtook_sender) {
      run_ = 0;
      return;
    }
    const auto now = std::chrono::steady_clock::now();
    const auto gap = now - std::exchange(last_, now);
    if (run_ < long_run) {
      run_ = gap < few_switches ? run_ + 1 : 0;
    } else if (gap < one_round) {
      std::this_thread::yield();
    } else {
      run_ = 0;
    }
  }

 private:
  static constexpr int long_run = 16;
  static constexpr std::chrono::microseconds few_switches{10};
  // Several hundred tiny tasks there and back.
  static constexpr std::chrono::microseconds one_round{100};

  int run_ = 0;
  std::chrono::steady_clock::time_point last_;
};

}  // namespace bulkhead::detail
