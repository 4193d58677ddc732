#pragma once

#include "support/waiting.hpp"

#include <functional>

namespace bulkhead::test {

/// Stops a worker just before it wakes the loop, as the scheduler may stop a background worker.
class StalledSender {
 public:
  /// The task's worker stalls in its next `eventfd_write`. The task waits for `stalls`.
  [[nodiscard]] std::function<void()> task() const;

  /// Lets the task end, and waits for its worker to stall.
  [[nodiscard]] bool stalls() const {
    start_.open();
    return stall_.reached_by(1);
  }
  void resume() const { stall_.open(); }

 private:
  Gate start_;
  Gate stall_;
};

}  // namespace bulkhead::test
