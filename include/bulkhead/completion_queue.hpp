#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/detail/pooled.hpp>
#include <bulkhead/future.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace bulkhead {

namespace detail {

class CompletionChannel;

/// A call on its way to an event loop. `resume` sends it there.
struct BULKHEAD_API Completion : Continuation, Pooled {
  Completion() noexcept;
  Completion(const Completion&) = delete;
  virtual ~Completion() = default;
  virtual void run() = 0;

  std::shared_ptr<CompletionChannel> channel;  // Until it is sent.
};

}  // namespace detail

/// Brings results to an epoll or libuv style loop. The loop watches `fd()` and calls `run_ready()`
/// when it is readable. Many completions cost one wake-up.
///
/// `post`, `deliver` and `outstanding` are thread-safe, and never run a completion. One thread at a
/// time calls `run_ready`. Each completion runs once, in no fixed order, and sees what was written
/// before it was sent.
class BULKHEAD_API CompletionQueue {
 public:
  /// Throws `std::system_error` if the system has no descriptor left.
  CompletionQueue();
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;

  /// Runs every outstanding completion on the calling thread, and discards what they throw. IT
  /// WAITS for delivered futures that are not ready, so first end their executor if they may hang.
  /// It must not be called from one of this queue's completions.
  ~CompletionQueue();

  /// Readable whenever there are completions to run, with level or edge triggering. Only watch it:
  /// do not read, write or close it.
  [[nodiscard]] int fd() const noexcept;

  /// Has the loop call `fn()`.
  template <class F>
    requires std::invocable<std::decay_t<F>&>
  void post(F&& fn) {
    detail::Completion& call = expect(new Call<std::decay_t<F>>(std::forward<F>(fn)));
    call.resume(call);
  }

  /// Has the loop hand `callback` the future once it is ready, however its task ends.
  template <class R, class Callback>
    requires std::invocable<std::decay_t<Callback>&, Future<R>&&>
  void deliver(Future<R> future, Callback&& callback) {
    detail::FutureState* state = state_of(future);
    detail::Completion& delivery =
        expect(new Delivery<R, std::decay_t<Callback>>(std::forward<Callback>(callback), future));
    if (state == nullptr || !detail::attach(*state, delivery)) {
      delivery.resume(delivery);
    }
  }

  /// Runs the completions that are waiting, and says how many. It never blocks, and leaves those
  /// that come meanwhile for the next call. If one throws, so does this call; the rest stay queued
  /// and `fd()` is readable.
  std::size_t run_ready();

  /// Completions that have not started to run, those of unfinished tasks included.
  [[nodiscard]] std::size_t outstanding() const noexcept;

 private:
  template <class F>
  struct Call final : detail::Completion {
    explicit Call(F callable) : fn(std::move(callable)) {}
    void run() override { static_cast<void>(std::invoke(fn)); }

    F fn;
  };

  template <class R, class Callback>
  struct Delivery final : detail::Completion {
    Delivery(Callback callable, Future<R>& source)
        : callback(std::move(callable)), future(std::move(source)) {}
    void run() override { static_cast<void>(std::invoke(callback, std::move(future))); }

    Callback callback;
    Future<R> future;
  };

  /// Takes the completion over, and counts it as outstanding.
  detail::Completion& expect(detail::Completion* completion) noexcept;

  std::shared_ptr<detail::CompletionChannel> channel_;
};

}  // namespace bulkhead
