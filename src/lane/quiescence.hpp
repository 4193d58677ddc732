#pragma once

#include "platform/sync.hpp"
#include "waiting/event_count.hpp"

#include <cstdint>

namespace bulkhead::detail {

/// Counts the weight of a lane's entries that are settled, which means that they need nothing more
/// from any thread: not their body, not their captures' destructors, not their callbacks. `drain`
/// and `shutdown` compare it with the weight that the queue has accepted. Every total only grows.
///
/// The executor may be destroyed as soon as a total has changed, so a caller that is not one of its
/// threads needs a hazard pointer.
class Quiescence {
 public:
  explicit Quiescence(EventCount& settled) noexcept : settled_(settled) {}

  void settle_tasks(std::uint64_t weight) noexcept {
    tasks_.fetch_add(weight);
    notify();
  }
  /// For a part of a waiting task's step that is no weight. The task itself is settled later, so
  /// only a waiter that leaves out what is queued behind permits can be done.
  void write_off(std::uint64_t excess) noexcept {
    tasks_.fetch_add(excess);
    if (waiters_.load() != 0 && held_by_permits() > 0) {
      settled_.notify();
    }
  }
  void settle_grant(int weight) noexcept {
    granted_.fetch_add(weight);
    notify();
  }
  /// True after `close`, when the permit's weight is counted by the runtime.
  bool return_permit(int weight) noexcept {
    const std::uint64_t before = returned_.fetch_add(std::uint64_t{2} * weight);
    notify();
    return (before & closed) != 0;
  }
  /// Work that may yet hand the lane a continuation, such as an Asio operation. Only `drain` waits
  /// for it.
  void begin_work() noexcept { work_begun_.fetch_add(1); }
  void end_work() noexcept {
    work_ended_.fetch_add(1);
    notify();
  }
  [[nodiscard]] std::uint64_t work_begun() const noexcept { return work_begun_.load(); }
  [[nodiscard]] std::uint64_t work_ended() const noexcept { return work_ended_.load(); }

  /// When nothing refers to the executor. Gives the weight that permits still hold.
  std::int64_t close() noexcept { return outstanding(returned_.fetch_or(closed)); }

  [[nodiscard]] std::uint64_t settled() const noexcept { return tasks_.load() + granted_.load(); }
  /// Negative while a permit is back before its grant has been settled.
  [[nodiscard]] std::int64_t held_by_permits() const noexcept {
    return outstanding(returned_.load());
  }

  /// Sleeps until a total changes, unless `ready()`. It may return early.
  template <class Ready>
  void wait(Nanos until, Ready ready) noexcept {
    waiters_.fetch_add(1);
    settled_.wait(until, ready);
    waiters_.fetch_sub(1);
  }

 private:
  static constexpr std::uint64_t closed = 1;

  // Other lanes' waiters sleep on the same event, and are not woken for this one.
  void notify() noexcept {
    if (waiters_.load() != 0) [[unlikely]] {
      settled_.notify();
    }
  }

  [[nodiscard]] std::int64_t outstanding(std::uint64_t returned) const noexcept {
    return static_cast<std::int64_t>(2 * granted_.load() - (returned & ~closed)) / 2;
  }

  EventCount& settled_;
  Atomic<int> waiters_;
  // Permits are mostly taken on one thread and returned on another.
  alignas(cache_line) Atomic<std::uint64_t> granted_;
  alignas(cache_line) Atomic<std::uint64_t> returned_;  // | weight: 63 bits | closed: 1 bit |
  Atomic<std::uint64_t> tasks_;
  Atomic<std::uint64_t> work_begun_;
  Atomic<std::uint64_t> work_ended_;
};

}  // namespace bulkhead::detail
