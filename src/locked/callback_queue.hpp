#pragma once

#include "platform/sync.hpp"
#include "queue/task_header.hpp"
#include "queue/task_list.hpp"

#include <cassert>
#include <cstdint>
#include <mutex>
#include <utility>

namespace bulkhead::detail {

/// One lane's ended entries whose user code waits for a callback thread.
///
/// At most two threads serve it, and only one of them runs callbacks. So a callback that blocks
/// leaves a thread to make the lane's futures ready and to stop its tokens.
class CallbackQueue {
 public:
  struct Turn {
    Task* entry = nullptr;  ///< Null if this thread has nothing to do here.
    bool is_callback = false;
    bool has_more = false;  ///< Another thread would find something to do.
  };

  /// Empties `entries`. It takes no lock, because the timer thread must wait for nobody.
  void push(TaskList& entries) noexcept {
    Task* const oldest = entries.front();
    Task* newest = nullptr;
    while (Task* entry = entries.pop()) {
      entry->next = std::exchange(newest, entry);
    }
    oldest->next = inbox_.load();
    while (!inbox_.compare_exchange(oldest->next, newest)) {
    }
  }

  // For callback threads.

  Turn begin_turn() noexcept {
    const std::lock_guard lock(mutex_);
    if (!has_work()) {
      return {};
    }
    ++threads_;
    // A granted permit holds slots, so its callback goes first.
    const bool is_callback = !in_callback_ && (!grants_.empty() || urgent_.empty());
    in_callback_ = in_callback_ || is_callback;
    Task* entry = (!is_callback ? urgent_ : !grants_.empty() ? grants_ : reports_).pop();
    return {entry, is_callback, has_work()};
  }

  /// For a turn that released an entry which has a callback. False if that must wait, and is
  /// queued.
  bool continue_with_callback(Turn& turn) noexcept {
    const std::lock_guard lock(mutex_);
    assert(!turn.is_callback);
    turn.is_callback = !in_callback_ && reports_.empty();
    in_callback_ = in_callback_ || turn.is_callback;
    if (!turn.is_callback) {
      reports_.push(*turn.entry);
    }
    return turn.is_callback;
  }

  /// Says whether there is more to do.
  bool end_turn(const Turn& turn) noexcept {
    const std::lock_guard lock(mutex_);
    assert(threads_ > 0 && (in_callback_ || !turn.is_callback));
    --threads_;
    in_callback_ = in_callback_ && !turn.is_callback;
    return has_work();
  }

  /// For a callback that is about to wait, perhaps for slots that a queued grant holds.
  Task* take_grant() noexcept {
    const std::lock_guard lock(mutex_);
    sort_inbox();
    return grants_.pop();
  }

 private:
  static constexpr int most_threads = 2;

  void sort_inbox() noexcept {
    Task* oldest = nullptr;
    for (Task* rest = inbox_.load() != nullptr ? inbox_.exchange(nullptr) : nullptr;
         rest != nullptr;) {
      Task* entry = std::exchange(rest, rest->next);
      entry->next = std::exchange(oldest, entry);
    }
    while (oldest != nullptr) {
      Task& entry = *std::exchange(oldest, oldest->next);
      const NextStep step = TaskHeader::of(entry).next_step();
      (step == NextStep::grant    ? grants_
       : step == NextStep::report ? reports_
                                  : urgent_)
          .push(entry);
    }
  }

  bool has_work() noexcept {
    sort_inbox();
    return threads_ < most_threads &&
           (!urgent_.empty() || (!in_callback_ && !(grants_.empty() && reports_.empty())));
  }

  Atomic<Task*> inbox_;  // A stack, newest first.

  Mutex mutex_;      // Only callback threads take it.
  TaskList urgent_;  // Futures to make ready, and tokens to stop.
  TaskList grants_;
  TaskList reports_;
  int threads_ = 0;
  bool in_callback_ = false;
};

}  // namespace bulkhead::detail
