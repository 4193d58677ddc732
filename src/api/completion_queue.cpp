#include <bulkhead/completion_queue.hpp>

#include "platform/channel.hpp"
#include "platform/clock.hpp"
#include "platform/sync.hpp"
#include "results/error_sink.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <optional>
#include <string>
#include <system_error>

namespace bulkhead {
namespace detail {
namespace {

// How many forks lie between the program's first process and this one.
constinit unsigned fork_depth = 0;

[[gnu::constructor]] void install_fork_counter() noexcept {
  pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
}

}  // namespace

/// What the senders and the receiver of a `CompletionChannel` share.
///
/// A sender pushes its completion and then announces it in one word:
///
///     | version: announcements + times armed | closed | armed |
///
/// Waking. Every sender that finds the word armed writes the eventfd, and only then disarms it. If
/// it disarmed first, a starved sender would owe the wake-up that all the others rely on. Disarming
/// needs an unchanged version, so a late sender cannot undo a newer `arm`.
///
/// Order. A completion's sequence number is the version that its sender saw before the push. The
/// receiver reads the version, pops, and sorts by that number. It holds back higher numbers than it
/// read, because it may have missed a completion that was sent before them.
///
/// Lifetime. The receiver may close the channel while senders are still to come, so the state owns
/// itself until the last announcement. A sender with work to do after its own takes a reference.
class ChannelState {
 public:
  static std::shared_ptr<ChannelState> open() {
    auto state = std::make_shared<ChannelState>();
    state->self_ = state;
    return state;
  }

  ChannelState() = default;
  ChannelState(const ChannelState&) = delete;
  ChannelState& operator=(const ChannelState&) = delete;
  ~ChannelState() {
    assert(ready_ == nullptr && held_ == nullptr);
    ::close(fd_);
  }

  [[nodiscard]] int fd() const noexcept { return fd_; }
  void wake() const noexcept { eventfd_write(fd_, 1); }

  void renew_fd() const {
    const int fresh = make_eventfd();
    dup3(fresh, fd_, O_CLOEXEC);
    ::close(fresh);
  }

  void reserve(Completion& completion) {
    const std::uint64_t reserved = reserved_.fetch_add(1) + 1;
    try {
      // If later reservations have been taken since, they have made room for this one too.
      queue_.reserve(reserved - std::min(reserved, taken_.load()));
    } catch (...) {
      reserved_.fetch_sub(1);
      throw;
    }
    completion.channel_ = this;
    reserved_in_.store(fork_depth, relaxed);
  }

  [[nodiscard]] bool is_parents() const noexcept {
    return reserved_in_.load(relaxed) != fork_depth;
  }

  [[nodiscard]] std::size_t outstanding() const noexcept {
    const std::uint64_t taken = taken_.load();  // First, so that it cannot exceed `reserved_`.
    return reserved_.load() - taken;
  }

  static void send(Continuation& continuation) noexcept {
    auto& completion = static_cast<Completion&>(continuation);
    ChannelState& self = *completion.channel_;
    const std::uint64_t word = self.word_.load();
    if ((word & closed) != 0) {
      delete &completion;
    } else {
      completion.sequence_ = version(word);
      self.queue_.push(&completion);
    }
    self.announce(word);
  }

  void collect() noexcept {
    collected_ = version(word_.load());
    pop_in_order();
    make_ready_up_to(collected_);
  }

  [[nodiscard]] bool has_ready() const noexcept { return ready_ != nullptr; }

  Completion* take() noexcept {
    auto* completion = static_cast<Completion*>(ready_);
    if (completion != nullptr) {
      ready_ = completion->next;
      taken_.store(taken_.load(relaxed) + 1, releasing);  // Pairs with the load in reserve().
    }
    return completion;
  }

  void arm() noexcept {
    for (std::uint64_t word = word_.load(); version(word) == collected_;) {
      assert(held_ == nullptr);
      if (word_.compare_exchange(word, (word + one_version) | armed)) {
        ++collected_;
        ++times_armed_;
        return;
      }
    }
    wake();
  }

  void close() noexcept {
    discard_requests_.store(1);  // Before any sender can, so that this thread does the discarding.
    [[maybe_unused]] const std::uint64_t before = word_.fetch_or(closed);
    assert((before & closed) == 0);
    discard_until_no_request();
    announce(closed);  // Keeps `self_` for completions that the destructors above have reserved.
  }

 private:
  static constexpr std::uint64_t armed = 1;
  static constexpr std::uint64_t closed = 2;
  static constexpr std::uint64_t one_version = 4;

  static constexpr std::uint64_t version(std::uint64_t word) { return word / one_version; }

  static int make_eventfd() {
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
      throw std::system_error(errno, std::generic_category(), "bulkhead: cannot make an eventfd");
    }
    return fd;
  }

  /// `word` is a guess at the current one. The state may be gone on return.
  void announce(std::uint64_t word) noexcept {
    while ((word & (armed | closed)) == 0) {
      if (word_.compare_exchange(word, word + one_version)) {
        return;
      }
    }
    const std::shared_ptr<ChannelState> keep_alive = self_;
    word = word_.fetch_add(one_version) + one_version;
    if ((word & closed) != 0) {
      if (discard_requests_.fetch_add(1) == 0) {
        discard_until_no_request();
      }
      // Each reservation is announced once, and so is the closing.
      if (version(word) == times_armed_ + reserved_.load() + 1) {
        self_.reset();
      }
    } else if ((word & armed) != 0) {
      wake();
      word_.compare_exchange(word, word & ~armed);
    }
  }

  /// Merges each run from the queue into `held_`.
  void pop_in_order() noexcept {
    Continuation** place = nullptr;
    queue_.pop_all([&](Completion& completion, bool starts_run) {
      if (starts_run) {
        place = &held_;
      }
      while (*place != nullptr && sequence_of(*place) <= completion.sequence_) {
        place = &(*place)->next;
      }
      completion.next = std::exchange(*place, &completion);
      place = &completion.next;
      // A worker wrote the result last. Fetching a whole batch's at once overlaps the cache misses.
      if (completion.future_ != nullptr) {
        __builtin_prefetch(completion.future_, 1);
        __builtin_prefetch(reinterpret_cast<const char*>(completion.future_) + cache_line, 1);
      }
    });
  }

  void make_ready_up_to(std::uint64_t sequence) noexcept {
    while (held_ != nullptr && sequence_of(held_) <= sequence) {
      Continuation* completion = std::exchange(held_, held_->next);
      completion->next = nullptr;
      (ready_ == nullptr ? ready_ : last_ready_->next) = completion;
      last_ready_ = completion;
    }
  }

  static std::uint64_t sequence_of(const Continuation* completion) noexcept {
    return static_cast<const Completion*>(completion)->sequence_;
  }

  /// After closing, whoever raised `discard_requests_` from zero is the receiver. The completions
  /// cannot wait for the last sender: one may hold the permit that this sender is queued for.
  void discard_until_no_request() noexcept {
    do {
      pop_in_order();
      make_ready_up_to(UINT64_MAX);
      while (const Completion* completion = take()) {
        delete completion;
      }
    } while (discard_requests_.fetch_sub(1) > 1);
  }

  Channel<Completion> queue_;
  const int fd_ = make_eventfd();
  std::shared_ptr<ChannelState> self_;

  // Written by senders.
  alignas(cache_line) Atomic<std::uint64_t> word_{armed};
  Atomic<std::size_t> discard_requests_;

  // Written by the threads that start operations, and the receiver is usually one of them.
  alignas(cache_line) Atomic<std::uint64_t> reserved_;
  Atomic<unsigned> reserved_in_{fork_depth};  // The process of the last reservation.

  // Written by the receiver. Both lists are in order of sequence number.
  Atomic<std::uint64_t> taken_;
  std::uint64_t collected_ = 0;  // The version that the receiver has caught up with.
  std::uint64_t times_armed_ = 0;
  Continuation* held_ = nullptr;
  Continuation* ready_ = nullptr;
  Continuation* last_ready_ = nullptr;
};

Completion::Completion() noexcept : Continuation{&ChannelState::send} {}

CompletionChannel::CompletionChannel() : state_(ChannelState::open()) {}
CompletionChannel::~CompletionChannel() { state_->close(); }
int CompletionChannel::fd() const noexcept { return state_->fd(); }
void CompletionChannel::renew_fd() { state_->renew_fd(); }
void CompletionChannel::reserve(Completion& completion) { state_->reserve(completion); }
std::size_t CompletionChannel::outstanding() const noexcept { return state_->outstanding(); }
bool CompletionChannel::is_parents() const noexcept { return state_->is_parents(); }
void CompletionChannel::collect() noexcept { state_->collect(); }
bool CompletionChannel::has_ready() const noexcept { return state_->has_ready(); }
Completion* CompletionChannel::take() noexcept { return state_->take(); }
void CompletionChannel::arm() noexcept { state_->arm(); }
void CompletionChannel::wake() const noexcept { state_->wake(); }

}  // namespace detail

namespace {

void receive(detail::CompletionChannel& channel) noexcept {
  eventfd_t wake_ups = 0;
  eventfd_read(channel.fd(), &wake_ups);
  channel.collect();
  channel.arm();
}

/// False if the deadline has passed already. A signal or the deadline may end the wait early.
bool wait_until_readable(int fd, detail::Nanos deadline) noexcept {
  const detail::Nanos left = deadline - detail::now();
  if (left <= 0) {
    return false;
  }
  pollfd readable{.fd = fd, .events = POLLIN, .revents = 0};
  const timespec timeout{.tv_sec = left / detail::second, .tv_nsec = left % detail::second};
  ppoll(&readable, 1, &timeout, nullptr);
  return true;
}

/// Tells `CompletionQueueOptions::on_error`, or stderr, of what goes wrong in the destructor.
class Reporter {
 public:
  explicit Reporter(const CompletionQueueOptions& options) noexcept : options_(options) {}

  template <class Action>
  void report_what_throws(Action action) noexcept {
    try {
      action();
    } catch (...) {
      report(std::current_exception());
    }
  }

 private:
  void report(const std::exception_ptr& error) noexcept {
    try {
      if (!handler_) {
        handler_.emplace("~CompletionQueue", options_.on_error);
      }
      if (handler_->wants_failure()) {
        handler_->tell({.reason = Reason::threw, .exception = error});
      }
    } catch (...) {  // There is nobody left to tell.
    }
  }

  const CompletionQueueOptions& options_;
  std::optional<detail::ErrorHandler> handler_;
};

}  // namespace

CompletionQueue::CompletionQueue() : CompletionQueue(CompletionQueueOptions()) {}

CompletionQueue::CompletionQueue(CompletionQueueOptions options)
    : options_(std::move(options)), channel_(std::make_shared<detail::CompletionChannel>()) {}

CompletionQueue::~CompletionQueue() {
  if (channel_->is_parents()) {
    return;  // The parent runs the completions, and needs the wake-ups of the shared eventfd.
  }
  const detail::Nanos deadline = detail::after(detail::now(), options_.grace.count());
  Reporter reporter(options_);
  do {
    receive(*channel_);
    while (channel_->has_ready()) {
      reporter.report_what_throws([this] { run_next(*channel_); });
    }
  } while (outstanding() > 0 && wait_until_readable(fd(), deadline));

  if (const std::size_t left = outstanding(); left > 0) {
    reporter.report_what_throws([left] {
      throw Error(Reason::timed_out, "",
                  "the grace ran out. Completions that will not run: " + std::to_string(left));
    });
  }
}

int CompletionQueue::fd() const noexcept { return channel_->fd(); }

std::size_t CompletionQueue::run_ready() {
  const std::shared_ptr<detail::CompletionChannel> channel = channel_;
  receive(*channel);
  std::size_t count = 0;
  try {
    for (; channel->has_ready(); ++count) {
      run_next(*channel);
    }
  } catch (...) {
    if (channel->has_ready()) {
      channel->wake();
    }
    throw;
  }
  return count;
}

std::size_t CompletionQueue::outstanding() const noexcept { return channel_->outstanding(); }

void CompletionQueue::run_next(detail::CompletionChannel& channel) {
  std::unique_ptr<Call>(static_cast<Call*>(channel.take()))->run();
}

}  // namespace bulkhead
