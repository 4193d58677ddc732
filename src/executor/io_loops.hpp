#pragma once

#include "platform/thread.hpp"

#include <bulkhead/detail/io_support.hpp>

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

namespace bulkhead::detail {

/// An executor's event loops: one for each I/O library that has asked, and mostly none.
class IoLoops {
 public:
  /// A loop that gets no thread, or that is made after `stop`, never runs a handler.
  IoLoop& find_or_start(IoLoop::Factory make, std::string_view executor, bool wants_thread);
  /// Stops the loops, which destroy their handlers. They stay until the executor's last handle
  /// goes, because timers and sockets refer to them. One thread calls it at a time.
  void stop() noexcept;

 private:
  struct Entry {
    IoLoop::Factory make = nullptr;
    std::shared_ptr<IoLoop> loop;
    std::optional<Thread> thread;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
  bool is_stopped_ = false;
};

}  // namespace bulkhead::detail
