#pragma once

#include "waiting/spin_policy.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// What submitters do when they lose the race for one lane's tail.
///
/// Two cores that take turns at the tail pay a cache miss each for every task. If the loser waits,
/// the winner gets a run of tasks for one miss. The wait is random, so that losers do not return
/// together, and it grows only while a thread's losses follow each other closely.
///
/// A submitter that keeps losing stops waiting, and asks the others to wait once instead. Whoever
/// waits withdraws the request, so a frozen loser costs the others one short wait.
class Backoff {
 public:
  /// Whether a submitter should call `give_way` before it goes for the tail.
  [[nodiscard]] bool is_requested() const noexcept { return requested_.load(relaxed); }

  void give_way() noexcept {
    if (is_requested()) {
      busy_wait(now(), shortest_limit);
      requested_.store(false, relaxed);
    }
  }

  /// `losses` counts this task's, from 1.
  void after_loss(int losses, std::uint32_t random) noexcept {
    static constinit thread_local History history;
    if (losses > most_waits) {
      requested_.store(true, relaxed);
      return;
    }
    const Nanos time = now();
    const bool is_contended = time - std::exchange(history.last_loss, time) < contention_memory;
    history.limit = is_contended ? std::min(2 * history.limit, longest_limit) : shortest_limit;
    busy_wait(time, history.limit / 2 + random % (history.limit / 2 + 1));
  }

 private:
  // A few round trips between distant cores.
  static constexpr Nanos shortest_limit = 1 * microsecond;
  // About as long as the wake-up that any post may have to make.
  static constexpr Nanos longest_limit = 10 * shortest_limit;
  // Long enough for several submitters to have a run each.
  static constexpr Nanos contention_memory = 50 * microsecond;
  static constexpr int most_waits = 6;

  struct History {
    Nanos limit = 0;
    Nanos last_loss = 0;
  };

  Atomic<bool> requested_;
};

}  // namespace bulkhead::detail
