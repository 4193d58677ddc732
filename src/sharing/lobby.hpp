#pragma once

#include "sharing/fair_share.hpp"
#include "time/timekeeper.hpp"
#include "waiting/parker.hpp"

namespace bulkhead::detail {

/// Where idle shared workers wait.
///
/// A lane's own searcher that is frozen holds up only that lane, but a shared one would hold up
/// all of them. So whoever relies on a searcher while others sleep also sets an alarm, which wakes
/// those others if lanes are still waiting.
class Lobby final : Timekeeper::Alarm {
 public:
  Lobby(const FairShare& fair_share, Timekeeper& timekeeper) noexcept
      : Alarm(timekeeper), fair_share_(fair_share) {}

  /// After listing a lane. `has_work()` is asked only if a worker would have to be woken.
  template <class HasWork>
  void call_worker(HasWork has_work) noexcept {
    const Parker::State idle = parker_.look();
    if (idle.needs_wake()) {
      if (has_work()) {
        parker_.notify();
      }
    } else if (idle.sleeping != 0 && !is_armed()) {
      arm(recently() + patience);
    }
  }

  Parker& parker() noexcept { return parker_; }

 private:
  // Several scheduler slices, so that a searcher that is merely preempted seldom sets it off.
  static constexpr Nanos patience = 20 * millisecond;

  Nanos ring(Nanos /*time*/) noexcept override {
    if (!fair_share_.empty()) {
      parker_.notify_all();
    }
    return never;
  }

  const FairShare& fair_share_;
  alignas(cache_line) Parker parker_;
};

}  // namespace bulkhead::detail
