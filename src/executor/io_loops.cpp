#include "executor/io_loops.hpp"

#include <utility>

namespace bulkhead::detail {

IoLoop& IoLoops::find_or_start(IoLoop::Factory make, std::string_view executor, bool wants_thread) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.make == make) {
      return *entry.loop;
    }
  }
  std::list<Entry> added(1);  // Nothing may throw once the thread runs.
  Entry& entry = added.front();
  entry.make = make;
  entry.loop = make();
  if (wants_thread && !is_stopped_) {
    // The thread shares the loop, because a handler that it destroys may be the executor's owner.
    entry.thread.emplace(
        executor, "io", std::nullopt, [loop = entry.loop] { loop->run_until_stopped(); },
        SignalMask::all_asynchronous());
  }
  entries_.splice(entries_.end(), added);
  return *entry.loop;
}

void IoLoops::stop() noexcept {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_stopped_, true)) {
    return;
  }
  // A handler's destructor may ask for a loop, so the lock is not held while one is destroyed.
  auto entry = entries_.begin();
  for (std::size_t left = entries_.size(); left > 0; --left, ++entry) {
    lock.unlock();
    entry->loop->request_stop();
    if (entry->thread) {
      entry->thread.reset();
    } else {
      entry->loop->run_until_stopped();
    }
    lock.lock();
  }
}

}  // namespace bulkhead::detail
