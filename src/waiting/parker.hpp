#pragma once

#include "platform/sync.hpp"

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
/// A watcher is a sleeper that promises to look within a moment. It lets one worker run a stream
/// of tiny tasks alone, with no wake-ups, while a task that blocks still strands nothing.
class Parker {
 public:
  ///     | 30 spare | watched | notified | sleeping: 16 bits | searching: 16 bits |
  struct State {
    std::uint64_t searching : 16;
    std::uint64_t sleeping : 16;
    std::uint64_t notified : 1;  ///< A sleeper has been woken and has not yet got up.
    std::uint64_t watched : 1;
    std::uint64_t spare : 30;

    /// Whether some thread will look for work without another wake-up.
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

  void stop_searching() noexcept {
    update([](State& state) { return state.searching-- > 0; });
  }

  /// Sleeps, unless `ready()`, and says whether it did. It may return early. `group` is how many
  /// threads there are: with all asleep, a watcher no longer stands in for a wake-up.
  template <class Ready>
  bool sleep(bool searching, unsigned group, Nanos until, Ready ready) noexcept {
    const std::uint32_t epoch = epoch_.load();
    update([&](State& state) {
      lie_down(state, searching);
      state.watched &= state.sleeping < group ? 1 : 0;
      return true;
    });
    const bool sleeps = !ready();
    if (sleeps) {
      futex_wait(epoch_.address(), epoch, until);
    }
    get_up(false);
    return sleeps;
  }

  /// Sleeps as the watcher. Fails if there is one, or if no other thread of the group is awake.
  bool watch(bool searching, unsigned group, Nanos until) noexcept {
    const std::uint32_t epoch = epoch_.load();
    if (!update([&](State& state) {
          lie_down(state, searching);
          const bool vacant = state.watched == 0;
          state.watched = 1;
          return vacant && state.sleeping < group;
        })) {
      return false;
    }
    futex_wait(epoch_.address(), epoch, until);
    get_up(true);
    return true;
  }

  /// For a thread that waits for a condition and never searches. It must test it again afterwards.
  template <class Ready>
  void wait(Nanos until, Ready ready) noexcept {
    sleep(false, 0, until, ready);
    stop_searching();
  }

 private:
  /// The one way that the group's threads change the state. `change` may veto by saying false.
  template <class Change>
  bool update(Change change) noexcept {
    for (;;) {
      const Pair old = versioned();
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
    const Pair old = versioned();
    auto state = std::bit_cast<State>(old.first);
    if (state.needs_wake()) {
      rouse(1);
      state.notified = 1;
      state_.compare_exchange(old, {std::bit_cast<std::uint64_t>(state), old.second});
    }
  }

  [[nodiscard]] Pair versioned() const noexcept {
    const std::uint64_t version = state_.second();
    return {state_.first(), version};
  }

  static void lie_down(State& state, bool searching) noexcept {
    state.searching -= searching ? 1 : 0;
    ++state.sleeping;
  }

  void get_up(bool watcher) noexcept {
    update([&](State& state) {
      --state.sleeping;
      ++state.searching;
      state.notified = 0;
      state.watched &= watcher ? 0 : 1;
      return true;
    });
  }

  // A sleeper read the epoch before it was counted, so it is either in the kernel or stays out.
  void rouse(int threads) noexcept {
    epoch_.fetch_add(1);
    futex_wake(epoch_.address(), threads);
  }

  AtomicPair state_;  // The state, and how often the group's threads have changed it.
  Atomic<std::uint32_t> epoch_;
};

}  // namespace bulkhead::detail
