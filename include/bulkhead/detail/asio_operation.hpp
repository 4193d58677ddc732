#pragma once

#include <bulkhead/detail/asio_context.hpp>
#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_mailbox.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/task_options.hpp>

#include <exception>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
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
};
template <class R>
struct Delivered<R&> : Delivered<std::reference_wrapper<R>> {};
template <>
struct Delivered<void> {
  using Signature = void(std::exception_ptr);
};

/// Calls `take`, which uses up the future, unless it was refused: overload costs no throw.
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
  using AsioExecutor = net::associated_executor_t<Handler>;

 public:
  /// `options` is one `TaskOptions` or nothing, which keeps a task on the plain path.
  template <class Submit>
  static void start(Handler handler, Submit& submit, const auto&... options) {
    const AsioExecutor executor = net::get_associated_executor(handler);
    auto* operation = new HandlerOperation(executor, handler, submit, options...);
    FutureState* state = state_of(operation->future_);
    operation->mailbox().enrol(*operation, state);
    if (state == nullptr || !attach(*state, *operation)) {
      send(*operation);
    }
  }

 private:
  struct Caller {
    Caller(Handler& waiting, const AsioExecutor& executor)
        : handler(std::move(waiting)), work(executor) {}

    Handler handler;
    net::executor_work_guard<AsioExecutor> work;
  };

  template <class Submit>
  HandlerOperation(const AsioExecutor& executor, Handler& handler, Submit& submit,
                   const auto&... options)
      : AsioOperation({&send}, mailbox_for(executor), bare_loop_of(executor)),
        caller_(std::in_place, handler, executor),
        future_(submit_cancellable(submit, options...)) {}

  template <class Submit>
  Future<R> submit_cancellable(Submit& submit, const auto&... options) {
#ifdef BULKHEAD_ASIO_HAS_SLOTS
    if (auto slot = net::get_associated_cancellation_slot(caller_->handler); slot.is_connected()) {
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

  // If Asio cannot allocate the post, the handler can never be told, and the program ends.
  static void send(Continuation& base) noexcept {
    auto& self = static_cast<HandlerOperation&>(base);
    if (self.loop() != nullptr) {
      self.mailbox().send_in_batch(self, *self.loop());
    } else {
      self.mailbox().send_alone(self, [&self] { return self.caller_->work.get_executor(); });
    }
  }

  void complete() override {
    Caller caller = std::move(*caller_);
    Future<R> future = std::move(future_);
    delete this;
    call_handler(future, caller.handler);
  }

  void drop_handler() noexcept override { caller_.reset(); }

  std::optional<Caller> caller_;
  std::optional<std::stop_callback<RequestStop>> own_stop_;  // Forwards `TaskOptions::stop`.
  Future<R> future_;
};

/// `submit` takes the options, if any, and gives a `Future<R>`.
template <class R, class Token, class Submit, class... Settings>
auto initiate(Token&& token, Submit submit, Settings... settings) {
  return net::async_initiate<Token, typename Delivered<R>::Signature>(
      []<class Handler>(Handler&& handler, Submit submit_now, const Settings&... options) {
        HandlerOperation<R, std::decay_t<Handler>>::start(std::forward<Handler>(handler),
                                                          submit_now, options...);
      },
      token, std::move(submit), std::move(settings)...);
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

template <class Target, class F, class... MaybeKey>
auto run_later(Target&& target, F&& fn, MaybeKey... key) {
  return [held = Held<Target>{std::forward<Target>(target)}, fn = std::forward<F>(fn),
          ... key = OwnedKey(key)](const auto&... options) mutable {
    return held.target.run(key..., std::move(fn), options...);
  };
}

template <class Target>
auto acquire_later(Target&& lane) {
  return [held = Held<Target>{std::forward<Target>(lane)}](const auto&... options) {
    return held.target.acquire(options...);
  };
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
