#pragma once

#include <bulkhead/detail/completion_channel.hpp>
#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/time.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace bulkhead {

/// What the destructor of a `CompletionQueue` does.
struct CompletionQueueOptions {
  /// How long it waits for delivered futures that are not ready.
  Duration grace = std::chrono::seconds(10);
  /// Told of each exception that the destructor cannot throw: a completion's own, or an `Error`
  /// with `timed_out` if the grace runs out. The `Failure` has no lane, and its reason is `threw`.
  /// Empty writes a rate-limited line to stderr.
  std::function<void(const Failure&)> on_error{};
};

/// Brings results to an epoll or libuv style loop. The loop watches `fd()` and calls `run_ready()`
/// when it is readable. Many completions cost one wake-up.
///
/// `post`, `deliver` and `outstanding` are thread-safe, take no lock and never run a completion.
/// If one throws, such as `std::bad_alloc`, it has queued nothing. One thread at a time calls
/// `run_ready`. Each completion runs once, in no fixed order, and sees what was written before it
/// was sent.
class BULKHEAD_API CompletionQueue {
 public:
  /// Both throw `std::system_error` if the system has no descriptor left.
  CompletionQueue();
  explicit CompletionQueue(CompletionQueueOptions options);
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;

  /// Runs the outstanding completions on the calling thread, and waits up to `grace` for those of
  /// unfinished tasks. If a task ends later, the thread that ends it destroys the callback
  /// uncalled, and a failure goes to its executor's `on_error`.
  ///
  /// In the child of a `fork` that has given the queue no work, it runs nothing and does not wait.
  ~CompletionQueue();

  /// Readable whenever there are completions to run, with level or edge triggering. Only watch it:
  /// do not read, write or close it.
  [[nodiscard]] int fd() const noexcept;

  /// Has the loop call `fn()`.
  template <class F>
  void post(F&& fn) {
    constexpr bool valid = std::invocable<std::decay_t<F>&>;
    static_assert(valid, "bulkhead: CompletionQueue::post expects a callable with no parameters");
    if constexpr (valid) {
      send_after(nullptr, std::make_unique<Posted<std::decay_t<F>>>(std::forward<F>(fn)));
    }
  }

  /// Has the loop hand `callback` the future once it is ready, however its task ends.
  template <class R, class Callback>
  void deliver(Future<R> future, Callback&& callback) {
    constexpr bool valid = std::invocable<std::decay_t<Callback>&, Future<R>&&>;
    static_assert(valid,
                  "bulkhead: CompletionQueue::deliver expects a callback that takes the Future<R>, "
                  "by value or by rvalue reference");
    if constexpr (valid) {
      detail::FutureState* state = state_of(future);
      send_after(state, std::make_unique<Delivered<R, std::decay_t<Callback>>>(
                            std::forward<Callback>(callback), future));
    }
  }

  /// Runs the completions that are waiting, and says how many. It never blocks, and leaves those
  /// that come meanwhile for the next call. If one throws, so does this call; the rest stay queued
  /// and `fd()` is readable. A completion may destroy the queue.
  std::size_t run_ready();

  /// Completions that have not started to run, those of unfinished tasks included.
  [[nodiscard]] std::size_t outstanding() const noexcept;

 private:
  struct Call : detail::Completion {
    virtual void run() = 0;
  };

  template <class F>
  struct Posted final : Call {
    explicit Posted(F callable) : fn(std::move(callable)) {}
    void run() override { static_cast<void>(std::invoke(fn)); }

    F fn;
  };

  template <class R, class Callback>
  struct Delivered final : Call {
    Delivered(Callback callable, Future<R>& source)
        : callback(std::move(callable)), future(std::move(source)) {}
    void run() override { static_cast<void>(std::invoke(callback, std::move(future))); }

    Callback callback;
    Future<R> future;
  };

  void send_after(detail::FutureState* state, std::unique_ptr<Call> call) {
    channel_->reserve(*call);
    call.release()->send_after(state);
  }

  static void run_next(detail::CompletionChannel& channel);

  CompletionQueueOptions options_;
  std::shared_ptr<detail::CompletionChannel> channel_;  // `run_ready` shares it while it runs.
};

}  // namespace bulkhead
