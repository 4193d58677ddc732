#pragma once

#include <bulkhead/time.hpp>

#include <cstddef>
#include <cstdint>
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
  /// task must not refer to its caller's stack: capture by value or through a `std::shared_ptr`,
  /// or set `join`.
  std::optional<Duration> timeout{};

  /// Bounds the wait and the run together. The warning on `timeout` holds here too.
  std::optional<Deadline> deadline{};

  /// How long the submitting call may block on a full lane. Blocked callers get places in order.
  /// The `try_` calls ignore it.
  std::optional<Duration> wait_for_room{};

  /// In a fair lane, higher goes first among its own key's waiting tasks. It gains nothing against
  /// another key.
  int priority = 0;

  /// In a fair lane, tasks of one key and strand run one at a time, in order of submission whatever
  /// their priority, and each sees the writes of the one before.
  std::optional<std::uint64_t> strand{};

  /// A string literal that says what the task is, for `Executor::running` and `on_error`.
  const char* label = nullptr;

  /// The memory that it holds until it ends, which counts against the lane's `max_bytes`.
  std::size_t bytes = 0;

  /// Joins the queue this much later, and holds a place meanwhile. Its `max_wait` starts then.
  /// `drain` waits for it, and a shutdown drops it as `closed` if it is not yet due. Submitting it
  /// takes the lane's lock.
  std::optional<Duration> delay{};

  /// A `timeout` or `deadline` stops the task's token on time, but the future fails only when the
  /// body has ended. Such a task may use its caller's data.
  bool join = false;
};

}  // namespace bulkhead
