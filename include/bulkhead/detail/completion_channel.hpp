#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/detail/pooled.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

// How results travel from the threads that end tasks to an event loop. `CompletionQueue` and the
// Asio adapter are both built on it.
namespace bulkhead::detail {

class ChannelState;

/// A call that an event loop is to make.
class BULKHEAD_API Completion : public Continuation, public Pooled {
 public:
  Completion() noexcept;
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  virtual ~Completion() = default;

  /// Sends it when `future` is ready, or now if that is null. Call it once, after `reserve`.
  void send_after(FutureState* future) noexcept {
    future_ = future;
    if (future == nullptr || !attach(*future, *this)) {
      resume(*this);
    }
  }

 private:
  friend class ChannelState;

  ChannelState* channel_ = nullptr;
  const FutureState* future_ = nullptr;  // Only for prefetching.
  std::uint64_t sequence_ = 0;
};

/// The receiving end. Sending takes no lock and cannot fail, so a background worker that is starved
/// of CPU in the middle of a send delays only its own completion. Completions are taken in the
/// order of their sends, where one send returned before the other began.
///
/// `fd`, `reserve` and `outstanding` are thread-safe. One thread at a time calls the rest.
class BULKHEAD_API CompletionChannel {
 public:
  /// It starts armed. Throws `std::system_error` if the system has no descriptor left.
  CompletionChannel();
  CompletionChannel(const CompletionChannel&) = delete;
  CompletionChannel& operator=(const CompletionChannel&) = delete;
  /// Never waits. It deletes the completions that were sent. Their senders delete the later ones.
  ~CompletionChannel();

  /// An eventfd. The receiver reads it before `collect`.
  [[nodiscard]] int fd() const noexcept;
  /// For the child of a `fork`: puts an eventfd of its own behind the same descriptor.
  void renew_fd();

  /// Makes room for a completion, which must then be sent. Throws `std::bad_alloc`.
  void reserve(Completion& completion);
  /// Completions that were reserved and not yet taken.
  [[nodiscard]] std::size_t outstanding() const noexcept;
  /// True in the child of a `fork`, until the child reserves a completion.
  [[nodiscard]] bool is_parents() const noexcept;

  /// Makes ready the completions that were sent so far.
  void collect() noexcept;
  [[nodiscard]] bool has_ready() const noexcept;
  /// The next ready completion, or null. The caller owns it.
  [[nodiscard]] Completion* take() noexcept;

  /// Asks for `fd()` to become readable once a completion is sent that `collect` has not seen.
  /// Sends make no system call from that wake-up until the next `arm`.
  void arm() noexcept;
  /// Makes `fd()` readable.
  void wake() const noexcept;

 private:
  std::shared_ptr<ChannelState> state_;
};

}  // namespace bulkhead::detail
