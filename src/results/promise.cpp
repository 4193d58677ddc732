#include "results/promise.hpp"

#include "results/join.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

const std::string no_lane;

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
    state.sink->report(state.reason, std::move(state.thrown),
                       state.name != nullptr ? state.name->get() : TaskName());
  }
}

void dispose(FutureState& state) noexcept {
  report_failure(state);
  const TaskOps& ops = *state.ops;
  if (state.has_result) {
    ops.destroy_result(state);
  }
  const ErrorSink::Owner sink(state.sink);
  delete state.name;
  state.~FutureState();
  free_record(&state, ops.lines);
}

void follow_up(FutureState& state) noexcept {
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

bool is_ready(FutureState& state) noexcept {
  const std::uint32_t current = phase::of(state).load();
  if ((current & (phase::ready | phase::joined | phase::attached)) == phase::joined) [[unlikely]] {
    return unready_part(state).state == nullptr;
  }
  return (current & phase::ready) != 0;
}

void sleep_on(FutureState& state, Nanos until) noexcept {
  const std::uint32_t current = phase::of(state).fetch_or(phase::sleeper) | phase::sleeper;
  if ((current & (phase::ready | phase::interrupted)) == 0) {
    futex_wait(&state.phase, current, until);
  }
}

void interrupt_waiter(FutureState& state) noexcept {
  phase::of(state).fetch_or(phase::interrupted);
  futex_wake(&state.phase, INT_MAX);
}

bool attach(FutureState& state, Continuation& continuation) noexcept {
  state.continuation = &continuation;
  if (is_ready(state)) {
    return false;
  }
  return is_join(state) ? attach_to_join(state)
                        : (phase::of(state).fetch_or(phase::attached) & phase::ready) == 0;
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
