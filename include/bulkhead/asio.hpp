#pragma once

#include <bulkhead/bulkhead.hpp>
#include <bulkhead/detail/asio_executor.hpp>
#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_operation.hpp>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

/// Tasks and permits as Asio operations: for standalone Asio, or for Boost.Asio if
/// `BULKHEAD_BOOST_ASIO` is defined. They are thread-safe and take any completion token.
///
/// - The handler runs once, on its associated executor, and never inside the initiating call. That
///   executor has work until then. A bare lambda has none of its own and so runs on Asio's system
///   pool: wrap it in `bind_executor`.
/// - The `std::exception_ptr` holds what `Future::get` would throw: an `Error` for a full lane or
///   any other refusal, drop or timeout, or else what the task threw.
/// - Any type of cancellation on the handler's slot acts as `TaskOptions::stop` does, and beside
///   it. A task that has started is only asked to stop, and the handler waits for its end.
/// - If the execution context is destroyed first, so is the handler, uncalled. The task still runs,
///   and a failure goes to `Options::on_error`.
/// - The thread that ends a task takes none of Asio's locks. It writes an eventfd that the context
///   watches. A context's first operation throws `std::system_error` if no descriptor is left.
///
/// With a lazy token, such as `use_awaitable` or `deferred`, an executor or lane that was passed as
/// an lvalue must live until the operation starts. All else is copied or moved.
///
/// GCC 12 destroys twice the captures of a lambda, and the members of braced options, that are
/// written inside a `co_await` expression. Put them in named variables first.
namespace bulkhead::asio {
inline namespace BULKHEAD_ASIO_LIBRARY {

template <class T>
concept ExecutorOrLane = std::derived_from<std::remove_cvref_t<T>, Submitter>;

template <class T>
concept LaneHandle = std::same_as<std::remove_cvref_t<T>, Lane>;

/// As `target.run(key, fn, options)`, where `key` and `options` may each be left out.
///
/// The signature is `void(std::exception_ptr, R)`, or `void(std::exception_ptr)` if `fn` returns
/// nothing. Beside an error the value is `R()`. So an `R` with no default constructor comes in a
/// `std::optional`, and a reference as an optional `std::reference_wrapper`.
template <ExecutorOrLane Target, class F, class Token>
auto async_run(Target&& target, Key key, F&& fn, TaskOptions options, Token&& token) {
  return detail::initiate_run(std::forward<Token>(token), std::forward<Target>(target),
                              std::forward<F>(fn), std::tuple(key), std::move(options));
}

template <ExecutorOrLane Target, class F, class Token>
auto async_run(Target&& target, Key key, F&& fn, Token&& token) {
  return detail::initiate_run(std::forward<Token>(token), std::forward<Target>(target),
                              std::forward<F>(fn), std::tuple(key));
}

template <ExecutorOrLane Target, class F, class Token>
auto async_run(Target&& target, F&& fn, TaskOptions options, Token&& token) {
  return detail::initiate_run(std::forward<Token>(token), std::forward<Target>(target),
                              std::forward<F>(fn), std::tuple(), std::move(options));
}

template <ExecutorOrLane Target, class F, class Token>
auto async_run(Target&& target, F&& fn, Token&& token) {
  return detail::initiate_run(std::forward<Token>(token), std::forward<Target>(target),
                              std::forward<F>(fn), std::tuple());
}

/// As `lane.acquire(options)`. The signature is `void(std::exception_ptr, Permit)`.
template <LaneHandle Target, class Token>
auto async_acquire(Target&& lane, TaskOptions options, Token&& token) {
  return detail::initiate_acquire(std::forward<Token>(token), std::forward<Target>(lane),
                                  std::move(options));
}

template <LaneHandle Target, class Token>
auto async_acquire(Target&& lane, Token&& token) {
  return detail::initiate_acquire(std::forward<Token>(token), std::forward<Target>(lane));
}

/// As `future.get()`, for a future that exists already, such as one from `when_all`. The signature
/// is that of `async_run`. Cancellation has no effect, because the tasks were submitted without it.
template <class R, class Token>
auto async_get(Future<R> future, Token&& token) {
  return detail::initiate_get(std::forward<Token>(token), std::move(future));
}

/// The type that `executor_for` gives. Beside Asio's own members it has `lane()` and
/// `running_in_this_thread()`. Two are equal if their lanes are.
using LaneExecutor = detail::BasicLaneExecutor<false, false>;

/// An Asio executor that runs handlers on `lane`. It converts to `any_io_executor`, and may outlive
/// the lane's executor.
///
/// - Handlers are continuations, as from `Lane::defer`. Each takes a slot in its turn, and none is
/// refused or
///   dropped, so admit a request with `post`, `run` or a permit first. What one throws goes to
///   `on_error`. `dispatch` calls its handler at once only inside one of the lane's own tasks.
/// - `drain` waits for outstanding work: a pending operation, a `co_spawn` or a work guard.
/// - Timers, sockets and strands share one execution context for each `Executor`. The first of them
///   starts its thread, except in a `ManualExecutor`, whose context never completes an operation.
/// - A shutdown runs the handlers that are queued and all that they post, but does not wait for
///   outstanding work. The context then ends as any does in Asio: it destroys the remaining
///   handlers uncalled, and no other thread may be using its timers or sockets at that moment. A
///   handler that is posted later is destroyed too.
inline LaneExecutor executor_for(const Lane& lane) noexcept {
  return LaneExecutor(detail::share_state(lane));
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::asio
