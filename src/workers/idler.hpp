#pragma once

#include "platform/sync.hpp"
#include "waiting/parker.hpp"
#include "waiting/patience.hpp"

#include <cstddef>

namespace bulkhead::detail {

/// One worker's part in its group's `Parker`: what it does between tasks.
class Idler {
 public:
  /// With `most_spinners` 0 the worker is the only one that could be woken, so it spins unannounced
  /// and leaves the submitters' copy of the parker's cache line alone.
  Idler(Parker& parker, unsigned most_spinners) noexcept
      : parker_(parker), most_spinners_(most_spinners) {}

  /// The caller must then offer what is left to the others. Says whether it had been searching.
  bool stop_searching() noexcept {
    if (searching_) {
      parker_.stop_searching();
    }
    return std::exchange(searching_, false);
  }

  void served(std::size_t tasks) noexcept {
    patience_.served(tasks);
    streaming_ = tasks > 1;
  }

  template <class Ready>
  bool spin(Nanos start, Ready ready) noexcept {
    if (!patience_.willing()) {
      return false;
    }
    if (!searching_ && most_spinners_ > 0) {
      searching_ = parker_.start_searching(most_spinners_);
      if (!searching_) {
        return false;
      }
    }
    return patience_.spin(start, never, std::exchange(streaming_, false) ? let_ahead : 0, ready);
  }

  /// Says whether it slept. `start` is when it ran out of work.
  template <class Ready>
  bool sleep(Nanos start, int group, Nanos until, Ready ready) noexcept {
    const bool slept = parker_.sleep(std::exchange(searching_, true), group, until, ready);
    patience_.slept(now() - start);
    return slept;
  }

  bool watch(int group, Nanos until) noexcept {
    const bool watched = parker_.watch(searching_, group, until);
    searching_ |= watched;
    return watched;
  }

 private:
  // Polling the cell that a submitter is writing slows it several times over. A worker that has
  // caught up with a stream lets it get this far ahead.
  static constexpr Nanos let_ahead = 2 * microsecond;

  Parker& parker_;
  unsigned most_spinners_;
  Patience patience_;
  bool searching_ = false;
  bool streaming_ = false;
};

}  // namespace bulkhead::detail
