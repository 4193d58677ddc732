#include "completion_queue/stalled_sender.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

namespace {
thread_local std::function<void()> before_next_wake_up;
}  // namespace

// Replaces the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int eventfd_write(int fd, eventfd_t value) {
  if (before_next_wake_up) {
    std::exchange(before_next_wake_up, nullptr)();
  }
  return write(fd, &value, sizeof value) < 0 ? -1 : 0;
}

std::function<void()> bulkhead::test::StalledSender::task() const {
  return [start = start_.task(), stall = stall_.task()] {
    start();
    before_next_wake_up = stall;
  };
}
