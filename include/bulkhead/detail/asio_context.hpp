#pragma once

#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_mailbox.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <typeinfo>

// From a handler's executor to its context's mailbox and loop.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// Ties a mailbox to the life of a context.
class MailboxOwner final : public net::execution_context::service {
 public:
  static inline net::execution_context::id id;
  static inline std::atomic<std::uint64_t> contexts_ended = 0;

  explicit MailboxOwner(net::execution_context& context) : service(context) {}
  ~MailboxOwner() override {
    mailbox_->close();  // A service that was made during its context's shutdown is not shut down.
    contexts_ended.fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] Mailbox& mailbox() const noexcept { return *mailbox_; }

 private:
  void shutdown() override {}

  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
};

/// Closes a context's mailbox before it becomes unsafe for workers to post to an `AsioExecutor`.
///
/// Asio shuts the newest service down first, and an executor may have one of its own, as a strand
/// does. So each type of executor gets a closer, which is newer than that service.
template <class AsioExecutor>
class MailboxCloser final : public net::execution_context::service {
 public:
  static inline net::execution_context::id id;

  explicit MailboxCloser(net::execution_context& context)
      : service(context), mailbox_(net::use_service<MailboxOwner>(context).mailbox()) {}

  /// `use_service` takes a lock, so each thread remembers its last answer until any context ends.
  static Mailbox& watch(net::execution_context& context, const AsioExecutor& executor) {
    struct Answer {
      net::execution_context* context;
      std::uint64_t contexts_ended;
      Mailbox* mailbox;
    };
    static thread_local Answer last{};
    // Relaxed: a context at the same address was made after the old one's end was counted.
    const std::uint64_t ended = MailboxOwner::contexts_ended.load(std::memory_order_relaxed);
    if (last.context != &context || last.contexts_ended != ended) {
      if constexpr (requires { executor.target_type(); }) {
        // A later one of this type may hold a strand, whose service must then be the older.
        if (!net::has_service<MailboxCloser>(context)) {
          static_cast<void>(net::make_strand(executor));
        }
      }
      last = {&context, ended, &net::use_service<MailboxCloser>(context).mailbox_};
    }
    return *last.mailbox;
  }

 private:
  void shutdown() override { mailbox_.close(); }

  Mailbox& mailbox_;
};

template <class AsioExecutor>
Mailbox& mailbox_for(const AsioExecutor& executor) {
  using Closer = MailboxCloser<AsioExecutor>;
  if constexpr (requires {
                  Closer::watch(net::query(executor, net::execution::context), executor);
                }) {
    return Closer::watch(net::query(executor, net::execution::context), executor);
  } else if constexpr (requires { Closer::watch(executor.context(), executor); }) {
    return Closer::watch(executor.context(), executor);  // As of `io_context::strand`.
  } else {                                               // It has no context that could end.
    static const auto* const never_closed = new std::shared_ptr(std::make_shared<Mailbox>());
    return **never_closed;
  }
}

/// Null unless `executor` is an `io_context`'s own, with no strand or other wrapper around it.
template <class AsioExecutor>
net::io_context* bare_loop_of(const AsioExecutor& executor) noexcept {
  using Bare = net::io_context::executor_type;
  if constexpr (std::is_same_v<AsioExecutor, Bare>) {
    return &net::query(executor, net::execution::context);
  } else if constexpr (requires { executor.template target<Bare>(); }) {
    return executor.target_type() == typeid(Bare) ? bare_loop_of(*executor.template target<Bare>())
                                                  : nullptr;
  } else {
    return nullptr;
  }
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
