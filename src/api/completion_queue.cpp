#include <bulkhead/completion_queue.hpp>

#include "platform/channel.hpp"
#include "platform/sync.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <system_error>

namespace bulkhead {
namespace detail {

/// A sender pushes a completion, then announces it, and the first to announce writes the eventfd.
/// The loop clears the eventfd, then takes the count of announcements and runs that many. So an
/// announcement that the loop misses finds a count of zero, and writes after the clearing.
///
/// Senders share ownership, because the loop may run a completion and destroy the queue before
/// the sender has announced it.
class CompletionChannel {
 public:
  CompletionChannel() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (fd_ < 0) {
      throw std::system_error(errno, std::generic_category(), "bulkhead: cannot make an eventfd");
    }
  }
  ~CompletionChannel() { close(fd_); }

  [[nodiscard]] int fd() const noexcept { return fd_; }
  [[nodiscard]] std::size_t outstanding() const noexcept { return outstanding_.load(); }
  void expect_one() noexcept { outstanding_.fetch_add(1); }

  static void send(Continuation& continuation) noexcept {
    auto& completion = static_cast<Completion&>(continuation);
    const std::shared_ptr<CompletionChannel> self = std::move(completion.channel);
    if (!self->queue_.push(&completion)) {
      self->put_aside(completion);
    }
    if (self->announced_.fetch_add(1) == 0) {
      self->wake();
    }
  }

  std::size_t run_ready() {
    eventfd_t wake_ups = 0;
    eventfd_read(fd_, &wake_ups);
    due_ += announced_.exchange(0);

    std::size_t count = 0;
    try {
      for (; due_ > 0; ++count) {
        const std::unique_ptr<Completion> completion(take());
        --due_;
        outstanding_.fetch_sub(1);
        completion->run();
      }
    } catch (...) {
      if (due_ > 0) {
        wake();
      }
      throw;
    }
    return count;
  }

 private:
  void wake() const noexcept { eventfd_write(fd_, 1); }

  /// For when the queue cannot grow. It needs no memory.
  void put_aside(Completion& completion) noexcept {
    completion.next = aside_.load();
    while (!aside_.compare_exchange(completion.next, &completion)) {
    }
  }

  /// One is due, so it is in the queue or was put aside.
  Completion* take() noexcept {
    while (popped_.empty()) {
      if (Continuation* top = aside_.load()) {
        if (aside_.compare_exchange(top, top->next)) {
          return static_cast<Completion*>(top);
        }
      } else {
        const auto room = std::span(buffer_).first(std::min(due_, buffer_.size()));
        popped_ = room.first(queue_.pop(room));
      }
    }
    Completion* completion = popped_.front();
    popped_ = popped_.subspan(1);
    return completion;
  }

  const int fd_;
  Channel<Completion> queue_;
  Atomic<Continuation*> aside_;
  Atomic<std::size_t> announced_;
  Atomic<std::size_t> outstanding_;

  // Only the loop touches these.
  std::size_t due_ = 0;
  std::array<Completion*, 64> buffer_{};
  std::span<Completion*> popped_;
};

Completion::Completion() noexcept : Continuation{&CompletionChannel::send} {}

}  // namespace detail

CompletionQueue::CompletionQueue() : channel_(std::make_shared<detail::CompletionChannel>()) {}

CompletionQueue::~CompletionQueue() {
  while (outstanding() > 0) {
    pollfd readable{.fd = fd(), .events = POLLIN, .revents = 0};
    poll(&readable, 1, -1);  // After a signal it comes round again.
    try {
      run_ready();
    } catch (...) {  // The rest must still run.
    }
  }
}

int CompletionQueue::fd() const noexcept { return channel_->fd(); }

std::size_t CompletionQueue::run_ready() { return channel_->run_ready(); }

std::size_t CompletionQueue::outstanding() const noexcept { return channel_->outstanding(); }

detail::Completion& CompletionQueue::expect(detail::Completion* completion) noexcept {
  completion->channel = channel_;
  channel_->expect_one();
  return *completion;
}

}  // namespace bulkhead
