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
class MailboxService final : public net::execution_context::service {
 public:
  static inline net::execution_context::id id;

  explicit MailboxService(net::execution_context& context) : service(context) {}
  ~MailboxService() override { contexts_ended.fetch_add(1, std::memory_order_relaxed); }

  /// `use_service` takes a lock, so each thread remembers its last answer until any context ends.
  static Mailbox& of(net::execution_context& context) {
    struct Answer {
      net::execution_context* context;
      std::uint64_t contexts_ended;
      Mailbox* mailbox;
    };
    static thread_local Answer last{};
    // Relaxed: a context at the same address was made after the old one's end was counted.
    const std::uint64_t ended = contexts_ended.load(std::memory_order_relaxed);
    if (last.context != &context || last.contexts_ended != ended) {
      last = {&context, ended, net::use_service<MailboxService>(context).mailbox_.get()};
    }
    return *last.mailbox;
  }

 private:
  void shutdown() override { mailbox_->close(); }

  static inline std::atomic<std::uint64_t> contexts_ended = 0;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
};

template <class AsioExecutor>
Mailbox& mailbox_for(const AsioExecutor& executor) {
  if constexpr (requires { MailboxService::of(net::query(executor, net::execution::context)); }) {
    return MailboxService::of(net::query(executor, net::execution::context));
  } else {  // It has no context that could end.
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
