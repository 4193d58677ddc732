#pragma once

#include <bulkhead/detail/export.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bulkhead {

/// Why a task was refused, failed or was dropped.
enum class Reason : std::uint8_t {
  none,
  queue_full,      ///< Refused: every slot and every queue place is taken.
  no_slot,         ///< Refused: a `try_` call found no free slot.
  bad_weight,      ///< The weight is below 1 or above the lane's `max_concurrency`.
  bad_route,       ///< Refused: no lane takes the key.
  empty_task,      ///< Refused: an empty `std::function` or a null function pointer.
  closed,          ///< The lane is closed, or the executor is ending.
  reset,           ///< Dropped by `Executor::reset`.
  threw,           ///< Failed: the body threw.
  would_deadlock,  ///< The call would wait for its own caller.
  cancelled,       ///< Its stop token was stopped before it started.
  expired,         ///< Its `max_wait` or `deadline` passed before it started, or too little
                   ///< of the `deadline` was left to finish in a lane that is overloaded.
  timed_out,       ///< Failed: its `timeout` or `deadline` passed while it ran.
  key_full,        ///< Refused: its key has as many tasks waiting in a fair lane as it may.
  bad_option,  ///< Refused: a `priority` or `strand` in a lane that is not fair, or a `try_` with a
               ///< `delay`.
  overloaded,  ///< Refused: it would wait for longer than the lane's `target_wait`.
  over_budget,  ///< Refused: its `bytes` do not fit in the lane's `max_bytes`, or in its key's
                ///< part.
};

inline constexpr std::size_t reason_count = static_cast<std::size_t>(Reason::over_budget) + 1;

/// The enumerator's name, such as "queue_full".
BULKHEAD_API std::string_view to_string(Reason reason) noexcept;

/// The answer at the door: true if the task was accepted. It may outlive the executor.
class [[nodiscard]] Admission {
 public:
  /// `lane` must live as long as the process, as the library's lane names do.
  Admission(const std::string* lane, Reason reason, int limit = 0) noexcept
      : lane_(lane), reason_(static_cast<int>(reason)), limit_(limit) {}

  explicit operator bool() const noexcept { return reason_ == static_cast<int>(Reason::none); }
  [[nodiscard]] Reason reason() const noexcept { return static_cast<Reason>(reason_); }
  /// The lane's name, or "" for `bad_route`.
  [[nodiscard]] const std::string& lane() const noexcept { return *lane_; }
  /// The limit behind a refusal: `queue_capacity` for `queue_full` and `key_full`, else
  /// `max_concurrency`.
  [[nodiscard]] int limit() const noexcept { return limit_; }

 private:
  const std::string* lane_;
  int reason_;  // Wide, because padding would cost a dozen instructions on every return.
  int limit_;
};

/// Thrown by `Future::get` for a task that was refused, dropped or timed out, and by calls that
/// would deadlock.
class BULKHEAD_API Error : public std::runtime_error {
 public:
  Error(Reason reason, std::string lane, const std::string& message);
  /// The error for a refusal. Its message names the lane and the limit.
  explicit Error(const Admission& refusal);
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  ~Error() override;  // Out of line, so that its type lives in this library and not in a plugin.

  [[nodiscard]] Reason reason() const noexcept { return reason_; }
  [[nodiscard]] const std::string& lane() const noexcept { return lane_; }

 private:
  Reason reason_;
  std::string lane_;
};

/// What `Options::on_error` is told of an accepted task whose bad end nobody else will see.
struct Failure {
  std::string lane{};
  Reason reason = Reason::none;
  std::exception_ptr exception{};  ///< What the body threw, or else an `Error`.
  std::string key{};               ///< Empty unless it is known, as for `RunningTask::key`.
  std::string label{};             ///< Its `TaskOptions::label`.
};

}  // namespace bulkhead
