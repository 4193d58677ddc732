#pragma once

#include "platform/sync.hpp"
#include "results/error_sink.hpp"

#include <bulkhead/detail/future_state.hpp>

#include <cassert>
#include <climits>
#include <cstdint>
#include <exception>
#include <utility>

// The task's side of a future. The record has two owners, and the second to leave frees it.
namespace bulkhead::detail {

/// The bits of `FutureState::phase`.
namespace phase {
inline constexpr std::uint32_t ready = 1;
inline constexpr std::uint32_t task_left = 2;
inline constexpr std::uint32_t sleeper = 4;   ///< The future's thread may be in the kernel.
inline constexpr std::uint32_t attached = 8;  ///< There is a continuation.
inline constexpr std::uint32_t future_left = 16;
inline constexpr std::uint32_t reported = 32;  ///< Somebody has been told of its failure.
/// The deadlock detector has ended the wait of the future's thread, which clears this bit again.
inline constexpr std::uint32_t interrupted = 64;
/// Its executor has no threads, so a waiter drives it.
inline constexpr std::uint32_t manual = 128;
inline constexpr std::uint32_t joined = 256;  ///< It is from `when_all`, and has no task.

inline AtomicView<std::uint32_t> of(FutureState& state) noexcept {
  return AtomicView<std::uint32_t>(&state.phase);
}
}  // namespace phase

inline bool is_join(FutureState& state) noexcept {
  return (phase::of(state).load() & phase::joined) != 0;
}

inline FutureState* future_of(Task& task) noexcept {
  return task.ops->destroy_result != nullptr ? static_cast<FutureState*>(&task) : nullptr;
}

/// Before the future is made ready. `thrown` is null unless the reason is `threw`.
inline void set_failure(FutureState& state, Reason reason, std::exception_ptr thrown,
                        ErrorSink& sink, TaskName name = {}) noexcept {
  state.reason = reason;
  state.name = FailureName::try_make(name);
  state.thrown = std::move(thrown);
  state.sink = sink.share();
}

/// Makes the future ready, and says whether `follow_up` has user code to run. If it has none and
/// `task_leaves`, the state may be gone on return.
inline bool announce(FutureState& state, bool task_leaves) noexcept {
  const void* word = &state.phase;
  const std::uint32_t before =
      phase::of(state).fetch_or(phase::ready | (task_leaves ? phase::task_left : 0));
  assert((before & phase::ready) == 0);
  if ((before & phase::sleeper) != 0) {
    futex_wake(word, INT_MAX);
  }
  return (before & (phase::attached | phase::future_left)) != 0;
}

/// Runs the callback or, for an abandoned future, `on_error` and the result's destructor.
void follow_up(FutureState& state) noexcept;

/// The task's side leaves, after an announcement without `task_left` and its follow-up.
void leave(FutureState& state) noexcept;

/// Tells `on_error` of a failure that nobody has been told of.
void report_failure(FutureState& state) noexcept;

/// Sleeps until the future is ready or interrupted. It may return early.
void sleep_on(FutureState& state, Nanos until) noexcept;
void interrupt_waiter(FutureState& state) noexcept;

/// For the second owner to leave.
void dispose(FutureState& state) noexcept;

}  // namespace bulkhead::detail
