#pragma once

#include <bulkhead/detail/asio_context.hpp>
#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_receiver.hpp>
#include <bulkhead/detail/asio_timeout.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/permit.hpp>
#include <bulkhead/task_options.hpp>

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

// One asynchronous operation, from the completion token to the call of its handler.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// What a handler is given for a result of type `R`. It needs a value to pass beside an error.
template <class R>
struct Delivered {
  using Plain = std::remove_cvref_t<R>;
  using Value =
      std::conditional_t<std::is_default_constructible_v<Plain>, Plain, std::optional<Plain>>;
  using Signature = void(std::exception_ptr, Value);
  template <class Handler>
  static constexpr bool suits = std::invocable<Handler, std::exception_ptr, Value>;
};
template <class R>
struct Delivered<R&> : Delivered<std::reference_wrapper<R>> {};
template <>
struct Delivered<void> {
  using Signature = void(std::exception_ptr);
  template <class Handler>
  static constexpr bool suits = std::invocable<Handler, std::exception_ptr>;
};

/// Returns what `take` throws. A refusal's error is built directly, so that overload costs no
/// throw.
template <class Take>
std::exception_ptr error_of(Admission admission, Take take) noexcept {
  try {
    if (!admission) {
      return std::make_exception_ptr(Error(admission));
    }
    take();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

template <class R, class Handler>
void call_handler(Future<R>& future, Handler& handler) {
  if constexpr (std::is_void_v<R>) {
    std::move(handler)(error_of(future.admission(), [&] { future.get(); }));
  } else {
    std::optional<typename Delivered<R>::Value> value;
    std::exception_ptr error = error_of(future.admission(), [&] { value.emplace(future.get()); });
    std::move(handler)(std::move(error), std::move(value ? *value : value.emplace()));
  }
}

/// Serves as a cancellation slot's handler and as a stop callback.
struct RequestStop {
  // Through a copy, as stopping may end the operation that owns this object.
  void operator()(auto... /*cancellation_type*/) const noexcept {
    std::stop_source(source).request_stop();
  }
  std::stop_source source;
};

template <class R, class Handler>
class HandlerOperation final : public AsioOperation {
  using AsioExecutor = ExecutorOf<Handler>;

 public:
  HandlerOperation(Handler& handler, const AsioExecutor& executor)
      : AsioOperation(batching_loop(executor)), handler_(std::move(handler)) {
    if (loop() == nullptr) {  // Otherwise the receiver's own scheduled call is the loop's work.
      work_.emplace(executor);
    }
  }

  /// `options` is one `TaskOptions` or nothing, which keeps a task on the plain path.
  template <class Submit>
  static void start(Handler handler, Submit& submit, const auto&... options) {
    const AsioExecutor executor = executor_of(handler);
    auto operation = std::make_unique<HandlerOperation>(handler, executor);
    AsioReceiver& receiver = receiver_for(executor);
    if (!receiver.add(*operation)) {
      static_cast<void>(submit(options...));  // The context is being destroyed.
      return;
    }
    HandlerOperation& self = *operation.release();
    try {
      self.future_ = self.submit_cancellable(submit, options...);
    } catch (...) {
      self.drop_handler();
      receiver.watch();
      self.send_after(nullptr);
      throw;
    }
    receiver.watch();  // After submitting, so that the task runs during its system call.
    self.send_after(state_of(self.future_));
  }

 private:
  template <class Submit>
  Future<R> submit_cancellable(Submit& submit, const auto&... options) {
#ifdef BULKHEAD_ASIO_HAS_SLOTS
    if (auto slot = net::get_associated_cancellation_slot(*handler_); slot.is_connected()) {
      const RequestStop request_stop;
      slot.assign(request_stop);
      TaskOptions combined{options...};
      own_stop_.emplace(std::exchange(combined.stop, request_stop.source.get_token()),
                        request_stop);
      return submit(combined);
    }
#endif
    return submit(options...);
  }

  void complete() override {
    std::unique_ptr<HandlerOperation> self(this);
    if (!handler_) {
      return;
    }
    if (loop() != nullptr) {
      call(std::move(self));
      return;
    }
    const AsioExecutor executor = work_->get_executor();
    net::post(executor, [self = std::move(self)]() mutable { call(std::move(self)); });
  }

  /// Frees the operation first, so that the handler's next one can reuse its memory.
  static void call(std::unique_ptr<HandlerOperation> self) {
    [[maybe_unused]] const auto work = std::move(self->work_);
    Handler handler = std::move(*self->handler_);
    Future<R> future = std::move(self->future_);
    self.reset();
    call_handler(future, handler);
  }

  void drop_handler() noexcept override {
    handler_.reset();
    work_.reset();
  }

  std::optional<net::executor_work_guard<AsioExecutor>> work_;
  std::optional<Handler> handler_;
  std::optional<std::stop_callback<RequestStop>> own_stop_;  // Forwards `TaskOptions::stop`.
  Future<R> future_;
};

template <class R, class Handler>
constexpr bool check_handler() {
  constexpr bool valid = Delivered<R>::template suits<Handler>;
  static_assert(valid,
                "bulkhead: the handler must take (std::exception_ptr, R), where R is the task's "
                "result or a Permit, or only (std::exception_ptr) if the task returns void");
  return valid;
}

/// Starts an operation once Asio has made a handler from the token.
template <class R>
struct Initiation : InitiationTag {
  /// `submit` takes the options, if any, and gives a `Future<R>`.
  template <class Handler, class Submit>
  void operator()(Handler&& handler, Submit submit, const auto&... options) const {
    if constexpr (check_handler<R, std::decay_t<Handler>>()) {
      HandlerOperation<R, std::decay_t<Handler>>::start(std::forward<Handler>(handler), submit,
                                                        options...);
    }
  }
};

template <class R, class Token, class Submit, class... MaybeOptions>
auto initiate(Token&& token, Submit submit, MaybeOptions... options) {
  using Signature = typename Delivered<R>::Signature;
  // Asio would refuse a handler of the wrong signature with pages of errors.
  if constexpr (requires {
                  net::async_initiate<Token, Signature>(Initiation<R>(), token, std::move(submit),
                                                        std::move(options)...);
                }) {
    return net::async_initiate<Token, Signature>(Initiation<R>(), token, std::move(submit),
                                                 std::move(options)...);
  } else {
    static_assert(!check_handler<R, std::decay_t<Token>>(), "bulkhead: Asio refuses this token");
  }
}

/// A key that stays valid until a lazy token, such as `use_awaitable`, starts the operation.
class OwnedKey {
 public:
  explicit OwnedKey(Key key) {
    if (key.integer()) {
      integer_ = key;
    } else {
      text_ = key.text();
    }
  }

  operator Key() const noexcept { return integer_.value_or(Key(text_)); }

 private:
  std::optional<Key> integer_;
  std::string text_;
};

/// Refers to an lvalue, and keeps a copy of a temporary.
template <class Target>
struct Held {
  Target target;
};

template <class Token, class Target, class F, class... MaybeKey, class... MaybeOptions>
auto initiate_run(Token&& token, Target&& target, F&& fn,
                  [[maybe_unused]] std::tuple<MaybeKey...> keys, MaybeOptions... options) {
  constexpr bool valid = Callable<F>;
  static_assert(valid,
                "bulkhead: async_run expects a task that takes nothing or a std::stop_token, "
                "followed by any options and then a completion token");
  if constexpr (valid) {
    auto submit = [held = Held<Target>{std::forward<Target>(target)}, fn = std::forward<F>(fn),
                   ... key = OwnedKey(std::get<MaybeKey>(keys))](const auto&... given) mutable {
      return held.target.run(key..., std::move(fn), given...);
    };
    return initiate<ResultOf<F>>(std::forward<Token>(token), std::move(submit),
                                 std::move(options)...);
  }
}

template <class Token, class Target, class... MaybeOptions>
auto initiate_acquire(Token&& token, Target&& lane, MaybeOptions... options) {
  auto submit = [held = Held<Target>{std::forward<Target>(lane)}](const auto&... given) {
    return held.target.acquire(given...);
  };
  return initiate<Permit>(std::forward<Token>(token), std::move(submit), std::move(options)...);
}

template <class Token, class R>
auto initiate_get(Token&& token, Future<R> future) {
  static_cast<void>(state_of(future));  // Throws here, and not half way, if it is not valid.
  auto submit = [future = std::move(future)](const auto&... /*options*/) mutable {
    return std::move(future);
  };
  return initiate<R>(std::forward<Token>(token), std::move(submit));
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
