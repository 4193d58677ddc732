#include "results/promise.hpp"

#include "waiting/patience.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

struct Nesting {
  int depth = 0;
  Continuation* first_deferred = nullptr;
  Continuation* last_deferred = nullptr;
};

const std::string no_lane;

constinit thread_local Nesting nesting;
constexpr int deepest_nesting = 8;

void future_leaves(FutureState& state) noexcept {
  if ((phase::of(state).load() & phase::task_left) != 0 ||
      (phase::of(state).fetch_or(phase::future_left) & phase::task_left) != 0) {
    dispose(state);
  }
}

}  // namespace

void report_failure(FutureState& state) noexcept {
  if (state.reason != Reason::none &&
      (phase::of(state).fetch_or(phase::reported) & phase::reported) == 0) {
    state.sink->report(state.reason, std::move(state.thrown));
  }
}

void dispose(FutureState& state) noexcept {
  report_failure(state);
  const TaskOps& ops = *state.ops;
  if (state.has_result) {
    ops.destroy_result(state);
  }
  const ErrorSink::Owner sink(state.sink);
  state.~FutureState();
  free_record(&state, ops.lines);
}

void follow_up(FutureState& state, std::uint32_t before) noexcept {
  if (!has_follow_up(before)) {
    return;
  }
  const std::uint32_t current = phase::of(state).load();
  if ((current & phase::future_left) == 0) {
    state.continuation->resume(*state.continuation);
  } else if ((current & phase::task_left) != 0) {
    dispose(state);
  } else {
    report_failure(state);
  }
}

void leave(FutureState& state) noexcept {
  if ((phase::of(state).fetch_or(phase::task_left) & phase::future_left) != 0) {
    dispose(state);
  }
}

Admission no_admission() noexcept { return {&no_lane, Reason::empty_task}; }

bool is_ready(FutureState& state) noexcept { return (phase::of(state).load() & phase::ready) != 0; }

bool wait_until(FutureState& state, Nanos until) noexcept {
  return spin_then_sleep(
      callers_patience, until, [&] { return is_ready(state); },
      [&] {
        const std::uint32_t current = phase::of(state).fetch_or(phase::sleeper) | phase::sleeper;
        if ((current & phase::ready) == 0) {
          futex_wait(&state.phase, current, until);
        }
      });
}

bool attach(FutureState& state, Continuation& continuation) noexcept {
  state.continuation = &continuation;
  return !is_ready(state) && (phase::of(state).fetch_or(phase::attached) & phase::ready) == 0;
}

void resume_here(Continuation& continuation) noexcept {
  Nesting& here = nesting;
  if (here.depth == deepest_nesting) {
    (here.first_deferred != nullptr ? here.last_deferred->next : here.first_deferred) =
        &continuation;
    here.last_deferred = &continuation;
    return;
  }
  ++here.depth;
  continuation.resume(continuation);
  while (Continuation* deferred = here.first_deferred) {
    here.first_deferred = deferred->next;
    deferred->resume(*deferred);
  }
  --here.depth;
}

void rethrow(FutureState& state) {
  const Admission verdict = state.sink->verdict(state.reason);
  // Moved, not copied, so that this thread alone ends the exception's life.
  std::exception_ptr thrown = std::move(state.thrown);
  phase::of(state).fetch_or(phase::reported);
  future_leaves(state);
  if (thrown) {
    std::rethrow_exception(std::move(thrown));
  }
  throw Error(verdict);
}

[[gnu::flatten]] void abandon(FutureState& state) noexcept {
  if (is_ready(state)) {  // Not left to the task's side, whose body may overrun for ever.
    report_failure(state);
  }
  future_leaves(state);
}

}  // namespace bulkhead::detail
