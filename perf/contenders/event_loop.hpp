#pragma once

#include "harness/request.hpp"

#include <cstddef>
#include <memory>

namespace bulkhead {
class Lane;
}

namespace perf {

/// An I/O thread's `asio::io_context`, to which tasks reply. Only one unit then compiles Asio.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  /// Posts a reply, from any thread.
  void reply();
  /// Runs `task` through `bulkhead::asio::async_run`, whose handler is the reply.
  void async_run(const bulkhead::Lane& lane, Serve task);
  /// Runs the replies that are ready, and returns how many.
  std::size_t poll();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace perf
