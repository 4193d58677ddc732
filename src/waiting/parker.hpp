#pragma once

#include "platform/sync.hpp"
#include "platform/versioned.hpp"

#include <bit>
#include <climits>
#include <cstdint>

namespace bulkhead::detail {

/// Where a group of threads sleeps until there is work.
///
/// SLEEP AND WAKE. A thread is busy, searching or asleep. A producer publishes its work and then
/// looks here; a thread that stops searching says so here and then looks for work. Both steps are
/// sequentially consistent, so one of them sees the other. A wake-up costs a thousand tasks, so a
/// producer makes one only if nobody is about to look anyway. In return, a searcher that finds
/// work acts as a producer for what is left, before it runs anything.
///
/// A producer wakes first and marks `notified` afterwards, if nothing changed in between. Marking
/// first would save a system call now and then, but a producer frozen after its mark would
/// suppress every other producer's wake-up.
///
/// While the group is `patrolled`, producers wake nobody: one of its threads is up, and somebody
/// outside it has promised to `end_patrol` and act as a producer if that thread is slow.
class Parker {
 public:
  ///     | 30 spare | patrolled | notified | sleeping: 16 bits | searching: 16 bits |
  struct State {
    std::uint64_t searching : 16;
    std::uint64_t sleeping : 16;
    std::uint64_t notified : 1;  ///< A sleeper has been woken and has not yet got up.
    std::uint64_t patrolled : 1;
    std::uint64_t spare : 30;

    [[nodiscard]] bool will_look() const noexcept { return searching != 0 || notified != 0; }
    /// Whether new work will be found without another wake-up.
    [[nodiscard]] bool covered() const noexcept {
      const auto covering = std::bit_cast<std::uint64_t>(State{0xffff, 0, 1, 1, 0});
      return (std::bit_cast<std::uint64_t>(*this) & covering) != 0;
    }
    [[nodiscard]] bool needs_wake() const noexcept { return sleeping != 0 && !covered(); }
  };

  Parker() noexcept { state_.initialize({0, 0}); }

  // For producers, after they have published.

  [[nodiscard]] State look() const noexcept { return std::bit_cast<State>(state_.first()); }

  void notify() noexcept {
    if (look().needs_wake()) [[unlikely]] {
      wake();
    }
  }

  void notify_all() noexcept {
    if (look().sleeping != 0) {
      rouse(INT_MAX);
    }
  }

  // For the group's threads. Each returns with the caller searching, unless it says false.

  /// Fails if `most` threads are searching already.
  bool start_searching(unsigned most) noexcept {
    return update([&](State& state) { return state.searching++ < most; });
  }

  void stop_searching(bool patrolled = false) noexcept {
    update([&](State& state) {
      state.patrolled = patrolled ? 1 : 0;
      return state.searching-- > 0;
    });
  }

  /// Sleeps, unless `ready()`, and says whether it did. It may return early. `patrolled_group` is
  /// how many threads there are, or 0 if there is no patrol. The last to lie down ends one.
  template <class Ready>
  bool sleep(bool searching, unsigned patrolled_group, Nanos until, Ready ready) noexcept {
    const std::uint32_t epoch = epoch_.load();
    update([&](State& state) {
      state.searching -= searching ? 1 : 0;
      ++state.sleeping;
      state.patrolled = state.sleeping < patrolled_group ? 1 : 0;
      return true;
    });
    const bool sleeps = !ready();
    if (sleeps) {
      futex_wait(epoch_.address(), epoch, until);
    }
    update([](State& state) {
      --state.sleeping;
      ++state.searching;
      state.notified = 0;
      return true;
    });
    return sleeps;
  }

  /// For a thread that waits for a condition and never searches. It must test it again afterwards.
  template <class Ready>
  void wait(Nanos until, Ready ready) noexcept {
    sleep(false, 0, until, ready);
    stop_searching();
  }

  // For the patrol.

  /// How often the state has changed, except by a producer.
  [[nodiscard]] std::uint64_t changes() const noexcept { return state_.second(); }

  void end_patrol() noexcept {
    update([](State& state) {
      const bool was_patrolled = state.patrolled != 0;
      state.patrolled = 0;
      return was_patrolled;
    });
  }

 private:
  /// The one way that anybody but a producer changes the state. `change` may veto by saying false.
  template <class Change>
  bool update(Change change) noexcept {
    for (;;) {
      const Pair old = read_versioned(state_);
      auto next = std::bit_cast<State>(old.first);
      if (!change(next)) {
        return false;
      }
      if (state_.compare_exchange(old, {std::bit_cast<std::uint64_t>(next), old.second + 1})) {
        return true;
      }
    }
  }

  [[gnu::noinline]] void wake() noexcept {
    const Pair old = read_versioned(state_);
    auto state = std::bit_cast<State>(old.first);
    if (state.needs_wake()) {
      rouse(1);
      state.notified = 1;
      state_.compare_exchange(old, {std::bit_cast<std::uint64_t>(state), old.second});
    }
  }

  // A sleeper read the epoch before it was counted, so it is either in the kernel or stays out.
  void rouse(int threads) noexcept {
    epoch_.fetch_add(1);
    futex_wake(epoch_.address(), threads);
  }

  AtomicPair state_;  // The state and its `changes`.
  Atomic<std::uint32_t> epoch_;
};

}  // namespace bulkhead::detail
