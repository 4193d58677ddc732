#pragma once

#include "platform/sync.hpp"
#include "results/error_sink.hpp"

#include <bulkhead/detail/future_state.hpp>

#include <climits>
#include <cstdint>
#include <exception>

// The task's side of a future. The record has two owners, and the second to leave frees it.
namespace bulkhead::detail {

/// The bits of `FutureState::phase`. They are only ever set.
namespace phase {
inline constexpr std::uint32_t ready = 1;
inline constexpr std::uint32_t task_left = 2;
inline constexpr std::uint32_t sleeper = 4;   ///< The future's thread may be in the kernel.
inline constexpr std::uint32_t attached = 8;  ///< There is a continuation.
inline constexpr std::uint32_t future_left = 16;
inline constexpr std::uint32_t reported = 32;  ///< Somebody has been told of its failure.

inline AtomicView<std::uint32_t> of(FutureState& state) noexcept {
  return AtomicView<std::uint32_t>(&state.phase);
}
}  // namespace phase

inline FutureState* future_of(Task& task) noexcept {
  return task.ops->destroy_result != nullptr ? static_cast<FutureState*>(&task) : nullptr;
}

/// Before the future is made ready.
inline void set_failure(FutureState& state, Reason reason, ErrorSink& sink) noexcept {
  state.reason = reason;
  state.sink = sink.share();
}

/// Makes the future ready and returns the phase before. It runs no user code. With `task_left` in
/// `also`, the state may be gone on return, unless `has_follow_up`.
inline std::uint32_t announce(FutureState& state, std::uint32_t also = 0) noexcept {
  const void* word = &state.phase;
  const std::uint32_t before = phase::of(state).fetch_or(phase::ready | also);
  if ((before & phase::sleeper) != 0) {
    futex_wake(word, INT_MAX);
  }
  return before;
}

constexpr bool has_follow_up(std::uint32_t before) noexcept {
  return (before & (phase::attached | phase::future_left)) != 0;
}

/// Runs the user code that an announcement made due: the callback or, for an abandoned future,
/// `on_error` and the result's destructor.
void follow_up(FutureState& state, std::uint32_t before) noexcept;

/// The task's side leaves, after an announcement without `task_left` and its follow-up.
void leave(FutureState& state) noexcept;

/// Tells `on_error` of a failure that nobody has been told of.
void report_failure(FutureState& state) noexcept;

/// For the future's side. False if `until` came first.
bool wait_until(FutureState& state, Nanos until) noexcept;

/// For the second owner to leave.
void dispose(FutureState& state) noexcept;

}  // namespace bulkhead::detail
