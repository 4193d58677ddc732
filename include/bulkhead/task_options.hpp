#pragma once

#include <bulkhead/time.hpp>

#include <optional>
#include <stop_token>

namespace bulkhead {

/// Settings for one task or permit. All times are on the steady clock.
struct TaskOptions {
  /// How many of its lane's slots the task holds. A oneTBB algorithm inside it may use as many of
  /// the lane's own workers.
  int weight = 1;

  /// Cancels the task if it has not started. If it is already stopped, the task is refused.
  std::stop_token stop{};

  /// Drops the task as `expired` if it has not started this long after it was accepted. Unset
  /// takes the lane's `max_wait`. Zero or less has always passed; to skip the queue use `try_run`.
  std::optional<Duration> max_wait{};

  /// Fails the task as `timed_out` this long after its start, and takes a permit back.
  ///
  /// The body is not interrupted, so `Future::get` CAN THROW WHILE THE BODY STILL RUNS. Such a
  /// task must not refer to its caller's stack: capture by value or through a `std::shared_ptr`.
  std::optional<Duration> timeout{};

  /// Bounds the wait and the run together. The warning on `timeout` holds here too.
  std::optional<Deadline> deadline{};

  /// How long the submitting call may block on a full lane. Blocked callers get places in order.
  /// The `try_` calls ignore it.
  std::optional<Duration> wait_for_room{};
};

}  // namespace bulkhead
