#pragma once

#include "memory/thread_context.hpp"
#include "platform/sync.hpp"
#include "waiting/parker.hpp"
#include "waiting/patience.hpp"
#include "workers/manners.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// One worker's part in its group's `Parker`: what it does between tasks.
class Idler {
 public:
  /// With `most_spinners` 0 the worker is the only one that could be woken, so it spins unannounced
  /// and leaves the submitters' copy of the parker's cache line alone.
  /// `wakeups` counts those of all the executor's workers.
  Idler(Parker& parker, unsigned most_spinners, Atomic<std::uint64_t>& wakeups,
        Manners& manners) noexcept
      : parker_(parker), manners_(manners), wakeups_(wakeups), most_spinners_(most_spinners) {}

  /// The caller must then offer what is left to the others. Says whether it had been searching.
  bool stop_searching(bool patrolled = false) noexcept {
    if (searching_) {
      parker_.stop_searching(patrolled);
    }
    return std::exchange(searching_, false);
  }

  /// About when its last spin or sleep ended.
  [[nodiscard]] Nanos found_at() const noexcept { return found_at_; }

  void served(std::size_t tasks) noexcept { patience_.served(tasks); }

  /// False if it should sleep instead.
  bool start_spinning() noexcept {
    if (!patience_.willing()) {
      return false;
    }
    searching_ = searching_ || (most_spinners_ > 0 && parker_.start_searching(most_spinners_));
    return searching_ || most_spinners_ == 0;
  }

  template <class Ready>
  bool spin(Nanos start, Ready ready) noexcept {
    found_at_ = start;
    const bool found = patience_.spin(found_at_, never, ready);
    if (found) {
      manners_.note_rush();
    }
    return found;
  }

  Nanos pause(Nanos time, Nanos length) noexcept { return patience_.pause(time, length); }

  /// As `Parker::sleep`. `start` is when it ran out of work.
  template <class Ready>
  bool sleep(Nanos start, int patrolled_group, Nanos until, Ready ready) noexcept {
    ThreadContext::trim_caches();
    const std::uint64_t before = wakeups_.load(relaxed);
    const bool slept =
        parker_.sleep(std::exchange(searching_, true), patrolled_group, until, ready);
    found_at_ = now();
    const Nanos waited = found_at_ - start;
    const auto others = static_cast<Nanos>(wakeups_.fetch_add(slept ? 1 : 0, relaxed) - before);
    const Nanos excused = std::min(others * wakeup_cost, longest_storm_gap);
    patience_.slept(waited, excused);
    const bool is_calm = others < storm_wakeups || others * wakeup_cost < waited / 16;
    if (!is_calm) {
      manners_.note_rush();
    } else if (slept) {
      manners_.note_sleep();
    }
    return slept;
  }

 private:
  // To the thread that makes it.
  static constexpr Nanos wakeup_cost = 5 * microsecond;
  // A submitter that goes round many lanes, waking each, is too slow to keep any of them awake.
  static constexpr Nanos storm_wakeups = 4;
  static constexpr Nanos longest_storm_gap = 2 * millisecond;

  Parker& parker_;
  Manners& manners_;
  Atomic<std::uint64_t>& wakeups_;
  unsigned most_spinners_;
  Patience patience_;
  Nanos found_at_ = 0;
  bool searching_ = false;
};

}  // namespace bulkhead::detail
