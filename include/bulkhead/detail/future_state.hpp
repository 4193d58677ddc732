#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/task.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/time.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

// What a future shares with its task. It lives in the task's record.
namespace bulkhead::detail {

class ErrorSink;
class FailureName;
class Runtime;
class LaneState;

/// Where a future's task is. Either may dangle: they are only compared with the waiter's own.
struct Origin {
  const Runtime* executor = nullptr;
  LaneState* lane = nullptr;
};

/// What to call when a future becomes ready.
struct Continuation {
  void (*resume)(Continuation&) noexcept;
  Continuation* next = nullptr;
};

struct FutureState : Task {
  using Task::Task;

  std::uint32_t phase = 0;  // Only the library touches it, and only atomically.
  Reason reason = Reason::none;
  bool has_result = false;
  Continuation* continuation = nullptr;
  std::exception_ptr thrown{};
  ErrorSink* sink = nullptr;    // Set with `reason`: who to tell if nobody looks.
  FailureName* name = nullptr;  // Set with `reason`, if the task has a key or a label.
};

/// One of the futures that `when_all` was given.
struct JoinPart {
  FutureState* state = nullptr;  // Null for a refusal.
  Origin origin{};
  const std::string* lane = nullptr;
};

/// How far a future from `when_all` has come. Only the library touches it.
struct Join : Continuation {
  FutureState* state;
  std::size_t unready;  // The parts from this index on are ready.
};

struct JoinOps : TaskOps {
  Join& (*join_of)(FutureState&) noexcept;
  JoinPart (*part_of)(FutureState&, std::size_t index);
};

/// Sets up a new state whose `ops` are `JoinOps`.
BULKHEAD_API void start_join(FutureState& state, std::size_t parts) noexcept;

/// Set in a child process whose parent had an executor, before the child has a second thread.
BULKHEAD_API extern bool has_inherited_executors;
/// Fails the future as `closed` if it is not ready and a parent process made its executor.
BULKHEAD_API void close_if_inherited(FutureState& state, Origin origin) noexcept;

BULKHEAD_API Admission no_admission() noexcept;
BULKHEAD_API bool is_ready(FutureState& state) noexcept;
BULKHEAD_API void wait(FutureState& state, Origin origin);
BULKHEAD_API bool wait_for(FutureState& state, Origin origin, Duration patience) noexcept;
/// False if the future is ready, in which case `continuation` will not be called.
BULKHEAD_API bool attach(FutureState& state, Continuation& continuation) noexcept;
/// Calls it on this thread: at once, unless callbacks are already nested deep.
BULKHEAD_API void resume_here(Continuation& continuation) noexcept;
/// In a `catch` block: tells `on_error` what a callback or a resumed coroutine threw.
BULKHEAD_API void report_callback_error(Origin origin, const std::string& lane) noexcept;
/// Gives up a failed future's state and throws its error.
[[noreturn]] BULKHEAD_API void rethrow(FutureState& state);
/// Gives up a future's state.
BULKHEAD_API void abandon(FutureState& state) noexcept;

template <class R>
struct ResultState : FutureState {
  using FutureState::FutureState;
  using Stored = std::conditional_t<std::is_reference_v<R>, std::remove_reference_t<R>*, R>;

  template <class Body>
  void store(Body body) {
    if constexpr (std::is_reference_v<R>) {
      auto&& referent = body();
      result.fill([&] { return std::addressof(referent); });
    } else {
      result.fill(body);
    }
    has_result = true;
  }

  R take() {
    if constexpr (std::is_reference_v<R>) {
      return static_cast<R>(*result.get());
    } else {
      return std::move(result.get());
    }
  }

  static void destroy_result(Task& task) noexcept {
    static_cast<ResultState&>(task).result.destroy();
  }

  Box<Stored, 2 * cache_line> result;
};

template <>
struct ResultState<void> : FutureState {
  using FutureState::FutureState;

  template <class Body>
  void store(Body body) {
    body();
  }
  void take() noexcept {}
  static void destroy_result(Task& /*task*/) noexcept {}
};

/// The record of a task with a future.
template <class F>
struct Promised : ResultState<ResultOf<F>> {
  Promised() noexcept : ResultState<ResultOf<F>>(operations) {}

  static void run(Task& task, const std::stop_token* token) {
    auto& self = static_cast<Promised&>(task);
    self.store([&]() -> ResultOf<F> { return call(self.fn.get(), token); });
    self.fn.destroy();
  }

  static const TaskOps operations;
  CallableBox<F> fn;
};

template <class F>
constinit const TaskOps Promised<F>::operations{&run, &discard<Promised>, &Promised::destroy_result,
                                                lines_of<Promised>, NeedsToken<F>};

}  // namespace bulkhead::detail
