#pragma once

#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/asio_lockstep.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/detail/pooled.hpp>
#include <bulkhead/detail/task.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

// How finished tasks reach an Asio execution context. Each context has one mailbox.
//
// Batches. Posting every completion makes workers and the loop fight for the scheduler's mutex.
// So a worker pushes onto a stack, and only the one that finds it empty posts to the `io_context`.
// Before the loop calls a handler that has others behind it, it posts a helper. If that handler
// blocks or throws, another thread or the next `run` carries on with the rest.
//
// The context's end. Asio destroys waiting handlers with their context, and a task may end later
// still. So the mailbox lists every operation, outlives the context, and posts only while it is
// open. An operation is then abandoned twice, by the closing mailbox and by whoever would have
// delivered it, and the second of them deletes it.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

class Mailbox;

/// A handler that waits for a future.
class AsioOperation : public Continuation, public Pooled {
 public:
  AsioOperation(const AsioOperation&) = delete;
  AsioOperation& operator=(const AsioOperation&) = delete;
  virtual ~AsioOperation() = default;

 protected:
  AsioOperation(Continuation on_ready, Mailbox& mailbox, net::io_context* loop) noexcept
      : Continuation(on_ready), mailbox_(&mailbox), loop_(loop) {}

  [[nodiscard]] Mailbox& mailbox() const noexcept { return *mailbox_; }
  /// Null unless the handler can go in a batch.
  [[nodiscard]] net::io_context* loop() const noexcept { return loop_; }

 private:
  friend class Mailbox;

  /// Deletes the operation, then calls its handler.
  virtual void complete() = 0;
  /// Destroys all that refers to the context.
  virtual void drop_handler() noexcept = 0;

  void abandon() noexcept {
    if (abandoned_once_.exchange(true, std::memory_order_acq_rel)) {
      delete this;
    }
  }

  // A worker touches only the first cache line, which ends with these.
  Mailbox* mailbox_;
  net::io_context* loop_;
  const FutureState* state_ = nullptr;  // Only for prefetching.
  AsioOperation* next_ = nullptr;       // Among the arrived, then among the ready.
  std::atomic<bool> abandoned_once_ = false;

  AsioOperation* older_ = nullptr;  // Among the enrolled.
  AsioOperation* newer_ = nullptr;
  std::shared_ptr<Mailbox> closed_mailbox_;  // Takes over from the context as an owner.
};

class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  /// Must come before the operation is sent.
  void enrol(AsioOperation& operation, const FutureState* state) noexcept {
    operation.state_ = state;
    if (closed_) [[unlikely]] {  // A destructor that the context's end runs has started it.
      dismiss(operation);
      return;
    }
    const std::lock_guard lock(lists_);
    operation.older_ = std::exchange(newest_, &operation);
    if (operation.older_ != nullptr) {
      operation.older_->newer_ = &operation;
    }
  }

  /// Completes the operation on `loop`, which is this mailbox's context.
  void send_in_batch(AsioOperation& operation, net::io_context& loop) {
    AsioOperation* top = arrived_.load(std::memory_order_relaxed);
    do {
      operation.next_ = top;
      // Pairs with the exchange in take_arrived().
    } while (!arrived_.compare_exchange_weak(top, &operation, std::memory_order_acq_rel,
                                             std::memory_order_relaxed));
    if (top == nullptr) {
      const std::shared_ptr<Mailbox> self = shared_from_this();
      std::unique_ptr<Mailbox, AbandonArrived> batch(this, AbandonArrived{self});
      if_open([&] {
        net::post(loop, [&loop, batch = std::move(batch)]() mutable {
          batch.release()->deliver_batch(loop);
        });
      });
    }
  }

  /// Completes the operation on what `get_executor` gives, which is called only while the context
  /// exists.
  template <class GetExecutor>
  void send_alone(AsioOperation& operation, GetExecutor get_executor) {
    const std::shared_ptr<Mailbox> self = shared_from_this();
    std::unique_ptr<AsioOperation, Abandon> single(&operation);
    if_open([&] {
      net::post(get_executor(), [single = std::move(single)]() mutable {
        single->mailbox().strike_off(*single);
        single.release()->complete();
      });
    });
  }

  /// The context is being destroyed, and no thread runs it. Repeatable.
  void close() noexcept {
    {
      const std::lock_guard lock(posting_);
      closed_ = true;
    }
    abandon_all(std::exchange(first_ready_, nullptr));
    // No lock is held around a handler's destructor: it may release a permit or start more.
    while (AsioOperation* operation = newest_) {
      strike_off(*operation);
      dismiss(*operation);
    }
  }

 private:
  // These two act when a post is destroyed without having run.
  struct Abandon {
    void operator()(AsioOperation* operation) const noexcept { operation->abandon(); }
  };
  struct AbandonArrived {
    void operator()(Mailbox* /*same*/) const noexcept { abandon_all(mailbox->take_arrived()); }
    std::shared_ptr<Mailbox> mailbox;
  };

  void dismiss(AsioOperation& operation) noexcept {
    operation.closed_mailbox_ = shared_from_this();
    operation.drop_handler();
    operation.abandon();
  }

  static void abandon_all(AsioOperation* list) noexcept {
    while (list != nullptr) {
      std::exchange(list, list->next_)->abandon();
    }
  }

  /// A worker wrote the result last. Asking for a whole batch's at once overlaps the cache misses.
  static void fetch_for_writing(const FutureState* state) noexcept {
    for (const std::size_t offset : {std::size_t{0}, cache_line}) {
      const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(state) + offset;
#ifdef __x86_64__
      asm("prefetchw (%0)" : : "r"(address));  // The builtin only reads, without -mprfchw.
#else
      __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
    }
  }

  /// The lock also keeps the context alive through the end of a post whose handler has already run.
  template <class Post>
  void if_open(Post post) {
    const std::lock_guard lock(posting_);
    if (!closed_) {
      post();
    }
  }

  /// Newest first.
  AsioOperation* take_arrived() noexcept {
    return arrived_.exchange(nullptr, std::memory_order_acq_rel);
  }

  void deliver_batch(net::io_context& loop) {
    // Only one batch is posted at a time, so `lockstep_` needs no lock.
    const bool overtook_sender = !std::unique_lock(posting_, std::try_to_lock);
    lockstep_.avoid(overtook_sender);
    {
      const std::lock_guard lock(lists_);
      AsioOperation* const last = take_arrived();
      AsioOperation* first = nullptr;
      for (AsioOperation* rest = last; rest != nullptr;) {
        AsioOperation* operation = std::exchange(rest, rest->next_);
        operation->next_ = std::exchange(first, operation);
        fetch_for_writing(operation->state_);
      }
      (first_ready_ == nullptr ? first_ready_ : last_ready_->next_) = first;
      last_ready_ = last;
    }
    deliver_ready(loop);
  }

  void deliver_ready(net::io_context& loop) {
    while (AsioOperation* operation = take_ready(loop)) {
      operation->complete();
    }
  }

  AsioOperation* take_ready(net::io_context& loop) {
    const std::lock_guard lock(lists_);
    AsioOperation* operation = first_ready_;
    if (operation == nullptr) {
      return nullptr;
    }
    if (operation->next_ != nullptr && !helper_posted_) {
      net::post(loop, [this, &loop] { help(loop); });
      helper_posted_ = true;
    }
    first_ready_ = operation->next_;
    unlink(*operation);
    return operation;
  }

  void help(net::io_context& loop) {
    {
      const std::lock_guard lock(lists_);
      helper_posted_ = false;
    }
    deliver_ready(loop);
  }

  void strike_off(AsioOperation& operation) noexcept {
    const std::lock_guard lock(lists_);
    unlink(operation);
  }

  void unlink(AsioOperation& operation) noexcept {
    (operation.newer_ == nullptr ? newest_ : operation.newer_->older_) = operation.older_;
    if (operation.older_ != nullptr) {
      operation.older_->newer_ = operation.newer_;
    }
  }

  // Written by the threads that end tasks.
  alignas(cache_line) std::atomic<AsioOperation*> arrived_ = nullptr;
  std::mutex posting_;

  // Written under `posting_`, when no other thread may start an operation.
  alignas(cache_line) bool closed_ = false;

  // Written by the threads that start and complete operations.
  alignas(cache_line) std::mutex lists_;
  AsioOperation* newest_ = nullptr;
  AsioOperation* first_ready_ = nullptr;
  AsioOperation* last_ready_ = nullptr;
  bool helper_posted_ = false;
  Lockstep lockstep_;
};

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
