#pragma once

#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_receiver.hpp>

#include <atomic>
#include <cstdint>
#include <memory>

// From a handler's executor to the receiver of its execution context.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// Gives a context its one receiver.
class ReceiverOwner final : public net::execution_context::service {
 public:
  static inline net::execution_context::id id;
  static inline std::atomic<std::uint64_t> contexts_ended = 0;

  explicit ReceiverOwner(net::execution_context& context)
      : service(context), receiver_(std::make_shared<AsioReceiver>(context)) {}
  ~ReceiverOwner() override {
    receiver_->close();  // A service that was made during its context's shutdown is not shut down.
    contexts_ended.fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] AsioReceiver& receiver() const noexcept { return *receiver_; }

 private:
  void shutdown() override {}

  void notify_fork(net::execution_context::fork_event event) override {
    if (event == net::execution_context::fork_child) {
      receiver_->renew_eventfd();
    }
  }

  std::shared_ptr<AsioReceiver> receiver_;  // A scheduled `receive` shares it.
};

/// Closes a context's receiver while the handlers' executors are still usable.
///
/// Asio ends the newest service first, and an executor may have one of its own, as a strand does.
/// So each type of executor gets a closer, which is newer than that service.
template <class AsioExecutor>
class ReceiverCloser final : public net::execution_context::service {
 public:
  static inline net::execution_context::id id;

  explicit ReceiverCloser(net::execution_context& context)
      : service(context), receiver_(net::use_service<ReceiverOwner>(context).receiver()) {}

  /// `use_service` takes a lock, so each thread remembers its last answer until any context ends.
  static AsioReceiver& receiver_of(net::execution_context& context, const AsioExecutor& executor) {
    struct Answer {
      net::execution_context* context;
      std::uint64_t contexts_ended;
      AsioReceiver* receiver;
    };
    static thread_local Answer last{};
    // Relaxed: a context at the same address was made after the old one's end was counted.
    const std::uint64_t ended = ReceiverOwner::contexts_ended.load(std::memory_order_relaxed);
    if (last.context != &context || last.contexts_ended != ended) {
      if constexpr (requires { executor.target_type(); }) {
        // A later executor of this type may hold a strand, whose service must then be the older.
        if (!net::has_service<ReceiverCloser>(context)) {
          static_cast<void>(net::make_strand(executor));
        }
      }
      last = {&context, ended, &net::use_service<ReceiverCloser>(context).receiver_};
    }
    return *last.receiver;
  }

 private:
  void shutdown() override { receiver_.close(); }

  AsioReceiver& receiver_;
};

template <class AsioExecutor>
AsioReceiver& receiver_for(const AsioExecutor& executor) {
  using Closer = ReceiverCloser<AsioExecutor>;
  if constexpr (requires {
                  Closer::receiver_of(net::query(executor, net::execution::context), executor);
                }) {
    return Closer::receiver_of(net::query(executor, net::execution::context), executor);
  } else if constexpr (requires { Closer::receiver_of(executor.context(), executor); }) {
    return Closer::receiver_of(executor.context(), executor);  // As `io_context::strand` has.
  } else {
    return receiver_for(net::system_executor());  // It has no context, so it borrows that one's.
  }
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
