#pragma once

#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/completion_channel.hpp>

#include <atomic>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <typeinfo>
#include <utility>

// How finished tasks reach an Asio execution context.
//
// Each context has one `CompletionChannel`, whose eventfd the context's own reactor watches. So the
// threads that end tasks never call Asio. A starved background worker cannot hold one of its locks,
// and no worker can post to a context that is being destroyed.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// A handler that waits for a future.
class AsioOperation : public Completion {
 protected:
  explicit AsioOperation(net::io_context* loop) noexcept : loop_(loop) {}

  /// The loop on which the handler may be called directly. Null if it must be posted.
  [[nodiscard]] net::io_context* loop() const noexcept { return loop_; }

 private:
  friend class AsioReceiver;

  /// Calls or posts the handler, and deletes the operation.
  virtual void complete() = 0;
  /// Destroys all that refers to the context.
  virtual void drop_handler() noexcept = 0;

  net::io_context* loop_;
  AsioOperation* older_ = nullptr;  // In the receiver's list.
  AsioOperation* newer_ = nullptr;
};

/// Null unless `executor` is an `io_context`'s own, with no strand or other wrapper around it.
template <class AsioExecutor>
net::io_context* batching_loop(const AsioExecutor& executor) noexcept {
  using Bare = net::io_context::executor_type;
  if constexpr (std::is_same_v<AsioExecutor, Bare>) {
    return &net::query(executor, net::execution::context);
  } else if constexpr (requires { executor.template target<Bare>(); }) {
    return executor.target_type() == typeid(Bare) ? batching_loop(*executor.template target<Bare>())
                                                  : nullptr;
  } else {
    return nullptr;
  }
}

/// Runs an I/O object's handlers on whichever thread polls the context's reactor.
struct ReactorExecutor {
  [[nodiscard]] net::execution_context& query(
      net::execution::context_t /*property*/) const noexcept {
    return *context;
  }
  /// Newer versions of Asio need this to compile. They queue a read that ends at once on the
  /// context itself, and so never call it.
  [[nodiscard]] static auto require(net::execution::blocking_t::never_t never) {
    return net::require(net::system_executor(), never);
  }
  template <class F>
  void execute(F fn) const {
    fn();
  }
  bool operator==(const ReactorExecutor&) const noexcept = default;

  net::execution_context* context;
};

/// Completes one context's operations, on the threads that run that context.
///
/// While operations are outstanding, exactly one call of `receive` is scheduled: by a read of the
/// eventfd or by a post. With none outstanding nothing is, so that `io_context::run` can return.
class AsioReceiver : public std::enable_shared_from_this<AsioReceiver> {
 public:
  explicit AsioReceiver(net::execution_context& context)
      : channel_(std::in_place),
        eventfd_(std::in_place, ReactorExecutor{&context}, channel_->fd()) {}
  AsioReceiver(const AsioReceiver&) = delete;
  AsioReceiver& operator=(const AsioReceiver&) = delete;
  ~AsioReceiver() { close(); }

  /// The caller must then call `watch` and send the operation. False, with nothing done, once the
  /// receiver is closed.
  [[nodiscard]] bool add(AsioOperation& operation) {
    const std::lock_guard lock(mutex_);
    if (!eventfd_) {
      return false;
    }
    channel_->reserve(operation);
    operation.older_ = std::exchange(newest_, &operation);
    if (operation.older_ != nullptr) {
      operation.older_->newer_ = &operation;
    }
    return true;
  }

  /// Makes sure that the context will receive the operations that were added.
  void watch() noexcept {
    if (!scheduled_.load(std::memory_order_relaxed)) {
      const std::lock_guard lock(mutex_);
      schedule(nullptr);
    }
  }

  /// Destroys every waiting handler, as Asio does at the end of a context. Repeatable.
  void close() noexcept {
    std::unique_lock lock(mutex_);
    if (!eventfd_) {
      return;
    }
    eventfd_->release();  // The channel closes it, after the last sender.
    eventfd_.reset();
    lock.unlock();  // The list and the channel are now this thread's alone.
    for (AsioOperation* operation = newest_; operation != nullptr; operation = operation->older_) {
      operation->drop_handler();
    }
    channel_.reset();
  }

  /// For the child of a `fork`. If it shared the eventfd, it would take its parent's wake-ups.
  void renew_eventfd() {
    const std::lock_guard lock(mutex_);
    eventfd_->release();  // A read that is aborted calls `receive`, which starts another.
    channel_->renew_fd();
    eventfd_->assign(channel_->fd());
  }

 private:
  void receive() {
    std::unique_lock lock(mutex_);
    assert(scheduled_);
    scheduled_.store(false, std::memory_order_relaxed);
    if (!eventfd_) {
      return;
    }
    channel_->collect();
    while (auto* operation = static_cast<AsioOperation*>(channel_->take())) {
      unlink(*operation);
      if (operation->loop_ != nullptr) {
        // If the handler blocks or throws, another thread or the next `run` goes on with the rest.
        schedule(operation->loop_);
        lock.unlock();
        operation->complete();
        lock.lock();
        continue;
      }
      try {
        operation->complete();  // Under the lock, so that a strand gets its handlers in order.
      } catch (...) {
        schedule(nullptr);
        throw;
      }
    }
    schedule(nullptr);
  }

  /// `loop` is this context, or null if the caller does not know it to be an `io_context`. If Asio
  /// cannot allocate here, no handler could ever be told, so the program ends.
  void schedule(net::io_context* loop) noexcept {
    if (scheduled_ || channel_->outstanding() == 0) {
      return;
    }
    scheduled_.store(true, std::memory_order_relaxed);
    auto then_receive = [self = shared_from_this()](const auto&... /*result_of_read*/) {
      self->receive();
    };
    if (!channel_->has_ready()) {
      channel_->arm();
    } else if (loop == nullptr) {
      channel_->wake();
    } else {
      net::post(*loop, std::move(then_receive));
      return;
    }
    eventfd_->async_read_some(net::buffer(&wake_ups_, sizeof wake_ups_), std::move(then_receive));
  }

  void unlink(AsioOperation& operation) noexcept {
    (operation.newer_ == nullptr ? newest_ : operation.newer_->older_) = operation.older_;
    if (operation.older_ != nullptr) {
      operation.older_->newer_ = operation.newer_;
    }
  }

  // Recursive, because a user's executor may start an operation from within a post.
  std::recursive_mutex mutex_;
  std::optional<CompletionChannel> channel_;
  std::optional<net::posix::basic_stream_descriptor<ReactorExecutor>> eventfd_;  // Empty if closed.
  std::uint64_t wake_ups_ = 0;
  AsioOperation* newest_ = nullptr;      // Every operation that has not been taken, for `close`.
  std::atomic<bool> scheduled_ = false;  // Written under `mutex_`.
};

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
