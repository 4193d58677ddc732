#pragma once

#include <bulkhead/detail/access.hpp>
#include <bulkhead/detail/diagnostics.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/time.hpp>

#include <coroutine>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace bulkhead {

/// The outcome of one task. One thread uses it at a time, and it may outlive its executor.
///
/// Once it is ready, all that the task wrote is visible, its captures are destroyed and its slots
/// are free. The exception is `timed_out`: THE BODY MAY STILL BE RUNNING.
///
/// `get`, `on_done` and `co_await` use the future up. After that, or a move, only `valid` and
/// `admission` may be called; the rest throw `std::logic_error`.
template <class R>
class [[nodiscard]] Future {
 public:
  /// One that is not `valid`, to assign to.
  Future() noexcept : admission_(detail::no_admission()), valid_(false) {}
  /// A future that has already failed with a refusal.
  explicit Future(Admission refusal) noexcept : admission_(refusal) {}

  // Field by field: a wide copy of narrow stores would stall the processor.
  Future(Future&& other) noexcept
      : admission_(&other.admission_.lane(), other.admission_.reason(), other.admission_.limit()),
        state_(std::exchange(other.state_, nullptr)),
        origin_{other.origin_.executor, other.origin_.lane},
        valid_(std::exchange(other.valid_, false)) {}

  Future& operator=(Future&& other) noexcept {
    Future incoming(std::move(other));
    std::swap(admission_, incoming.admission_);
    std::swap(state_, incoming.state_);
    std::swap(origin_, incoming.origin_);
    std::swap(valid_, incoming.valid_);
    return *this;
  }

  /// Never blocks, and the task still runs. A failure that nobody saw goes to `on_error`.
  ~Future() {
    if (state_ != nullptr) {
      detail::abandon(*state_);
    }
  }

  [[nodiscard]] bool valid() const noexcept { return valid_; }
  Admission admission() const noexcept { return admission_; }
  [[nodiscard]] bool ready() const { return !has_state() || detail::is_ready(*state_); }

  /// Throws `would_deadlock`, and stays valid, if the caller is a task or callback of the same
  /// executor and its wait is part of a cycle that nothing else would end.
  void wait() const {
    if (has_state()) {
      detail::wait(*state_, origin_);
    }
  }

  /// True if the future is ready.
  bool wait_for(Duration patience) const {
    return !has_state() || detail::wait_for(*state_, origin_, patience);
  }

  /// Waits, then gives the result, rethrows what the task threw, or throws `Error`.
  R get() {
    wait();
    return take();
  }

  /// Hands `callback` this future once it is ready: at once if it already is, and otherwise on the
  /// thread that ends the task. That is its worker, or the caller of `reset`, `dispose`,
  /// `set_limits`, `resume`, `request_stop` or a permit's `release`. It is one of the executor's
  /// callback threads if time or `shutdown` ends the task, or if that caller is working for another
  /// lane.
  ///
  /// What the callback throws goes to `on_error`. So that a chain of callbacks cannot overflow the
  /// stack, one that is nested 8 deep runs when the one around it returns.
  template <class Callback>
  void on_done(Callback&& callback) {
    if constexpr (detail::is_callback<Callback, Future>) {
      using Node = CallbackNode<std::decay_t<Callback>>;
      const bool refused = !has_state();
      auto* node = detail::build<Node>(detail::allocate_record(detail::lines_of<Node>),
                                       std::forward<Callback>(callback));
      node->future.fill([this] { return std::move(*this); });
      if (refused || !detail::attach(*node->future.get().state_, *node)) {
        detail::resume_here(*node);
      }
    } else {
      detail::reject_callback<Callback, Future>();
    }
  }

  /// The coroutine resumes exactly once, on the thread that `on_done` would use, with what `get`
  /// gives or throws. It must not be destroyed while another thread may be resuming it.
  ///
  /// GCC 12 destroys a lambda's captures twice if it is written inside a `co_await` expression.
  /// Name the lambda or the future first.
  auto operator co_await() { return Awaiter(std::move(*this)); }

 private:
  friend struct detail::Access;

  /// `state` is null for a refusal.
  Future(Admission admission, detail::ResultState<R>* state, detail::Origin origin) noexcept
      : admission_(admission), state_(state), origin_(origin) {}

  template <class Callback>
  struct CallbackNode : detail::Continuation {
    CallbackNode() noexcept : detail::Continuation{&deliver} {}

    static void deliver(detail::Continuation& base) noexcept {
      auto& self = static_cast<CallbackNode&>(base);
      Future& future = self.future.get();
      future.run_reporting(
          [&] { static_cast<void>(std::invoke(self.fn.get(), std::move(future))); });
      self.future.destroy();
      self.fn.destroy();
      detail::free_record(&self, detail::lines_of<CallbackNode>);
    }

    detail::Box<Future, detail::cache_line> future;
    detail::CallableBox<Callback> fn;
  };

  class Awaiter : detail::Continuation {
   public:
    explicit Awaiter(Future&& future) noexcept
        : detail::Continuation{&wake}, future_(std::move(future)) {}

    [[nodiscard]] bool await_ready() const { return future_.ready(); }
    bool await_suspend(std::coroutine_handle<> coroutine) noexcept {
      coroutine_ = coroutine;
      return detail::attach(*future_.state_, *this);
    }
    R await_resume() { return future_.take(); }

   private:
    static void wake(detail::Continuation& base) noexcept {
      auto& self = static_cast<Awaiter&>(base);
      self.future_.run_reporting([&] { self.coroutine_.resume(); });
    }

    Future future_;
    std::coroutine_handle<> coroutine_;
  };

  /// `continuation` may use this future up or destroy it.
  template <class Continuation>
  void run_reporting(Continuation continuation) noexcept {
    const detail::Origin origin{origin_.executor, origin_.lane};
    const std::string& lane = admission_.lane();
    try {
      continuation();
    } catch (...) {
      detail::report_callback_error(origin, lane);
    }
  }

  /// As `get`, once it is ready.
  R take() {
    Future used(std::move(*this));
    if (used.state_ == nullptr) {
      throw Error(used.admission_);
    }
    if (used.state_->reason != Reason::none) {
      detail::rethrow(*std::exchange(used.state_, nullptr));
    }
    return used.state_->take();
  }

  /// For the event loop adapters. Null for a refusal.
  friend detail::FutureState* state_of(const Future& future) {
    return future.has_state() ? future.state_ : nullptr;
  }

  /// False for a refusal.
  [[nodiscard]] bool has_state() const {
    if (!valid_) {
      throw std::logic_error("bulkhead: this future was moved from or used up");
    }
    if (detail::has_inherited_executors && state_ != nullptr) [[unlikely]] {
      detail::close_if_inherited(*state_, origin_);
    }
    return state_ != nullptr;
  }

  Admission admission_;
  detail::ResultState<R>* state_ = nullptr;
  detail::Origin origin_;
  bool valid_ = true;
};

}  // namespace bulkhead
