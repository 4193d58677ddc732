#pragma once

#include <utility>

namespace bulkhead::detail {

class Host;
class LaneCore;
struct Worker;

/// Marks, for a scope, that this thread runs an executor's tasks or callbacks. Frames nest: a task
/// of one executor may reset another, and so run that one's callbacks.
class Frame {
 public:
  /// `worker` is given if the scope takes up one of the lane's threads.
  Frame(const Host& host, LaneCore* lane, Worker* worker) noexcept
      : host_(&host), lane_(lane), worker_(worker), outer_(std::exchange(top, this)) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { top = outer_; }

  static LaneCore* current_lane() noexcept { return top != nullptr ? top->lane_ : nullptr; }

  static bool inside(const Host& host) noexcept {
    return find([&](const Frame& frame) { return frame.host_ == &host; }) != nullptr;
  }
  /// This thread, if it is running a task or callback as one of `host`'s workers.
  static Worker* worker_of(const Host* host) noexcept {
    const Frame* found =
        find([&](const Frame& frame) { return frame.host_ == host && frame.worker_ != nullptr; });
    return found != nullptr ? found->worker_ : nullptr;
  }

 private:
  template <class Matches>
  static const Frame* find(Matches matches) noexcept {
    const Frame* frame = top;
    while (frame != nullptr && !matches(*frame)) {
      frame = frame->outer_;
    }
    return frame;
  }

  static inline constinit thread_local const Frame* top = nullptr;

  const Host* host_;
  LaneCore* lane_;
  Worker* worker_;
  const Frame* outer_;
};

}  // namespace bulkhead::detail
