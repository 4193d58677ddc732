#include "overload/wait_target.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

constexpr Nanos standing_interval = 100 * millisecond;

}  // namespace

void WaitTarget::set_target(Nanos target) noexcept {
  if (target_.exchange(target, relaxed) != target) {
    too_long_since_.store(never, relaxed);
    stands_.store(false, relaxed);
  }
}

WaitTarget::Gaps WaitTarget::gaps_with(Nanos gap) const noexcept {
  // Long enough to even out run times, and short enough to follow a dependency that slows down.
  const double memory = 4 * static_cast<double>(std::max(target_.load(relaxed), standing_interval));
  const double kept = memory / (memory + static_cast<double>(gap));
  return {gap_length_.load(relaxed) * kept + static_cast<double>(gap),
          gap_count_.load(relaxed) * kept + 1};
}

void WaitTarget::note_start(Nanos waited, Nanos time) noexcept {
  // A shorter wait may be only a worker's wake-up, which says nothing of how the queue moves.
  const Nanos target = target_.load(relaxed);
  if (waited < std::min(target / 16, millisecond)) {
    return;
  }
  // The gap counts only if this task was waiting throughout, so idle time never does.
  if (const Nanos gap = std::max<Nanos>(time - last_start_.exchange(time, relaxed), 0);
      gap <= waited) {
    const Gaps gaps = gaps_with(gap);
    gap_length_.store(gaps.length, relaxed);
    gap_count_.store(gaps.count, relaxed);
  }
  if (waited > target && empty_at_.load(relaxed) <= time - waited + microsecond) {
    note_too_long(time);
  }
}

Nanos WaitTarget::stalled_for(Nanos time) const noexcept {
  const Nanos since = std::max(last_start_.load(relaxed), empty_at_.load(relaxed));
  return since != 0 ? std::max<Nanos>(time - since, 0) : 0;
}

// As if a task started now, so that it grows while the lane is stuck.
double WaitTarget::mean_gap(Nanos time) const noexcept {
  const Gaps gaps = gaps_with(stalled_for(time));
  return gaps.length / gaps.count;
}

Nanos WaitTarget::over_target(std::int64_t ahead, Nanos time) const noexcept {
  constexpr double longest = 60 * second;
  const double gap = mean_gap(time);
  const double over =
      gap * static_cast<double>(ahead + 1) - static_cast<double>(target_.load(relaxed));
  // One task may always wait, or slots would stand idle. Room comes no sooner than the next start.
  return ahead > 0 && over > 0 ? static_cast<Nanos>(std::clamp(std::max(over, gap), 1.0, longest))
                               : 0;
}

void WaitTarget::note_too_long(Nanos since) noexcept {
  if (since < too_long_since_.load(relaxed)) {
    too_long_since_.store(since, relaxed);
  }
}

void WaitTarget::note_arrival(std::int64_t waiting, Nanos time) noexcept {
  if (waiting == 0 || empty_at_.load(relaxed) == 0) {
    empty_at_.store(time, relaxed);
  }
  if (over_target(waiting, time) > 0) {
    too_long_at_.store(time, relaxed);
    note_too_long(time - std::max<Nanos>(stalled_for(time) - target_.load(relaxed), 0));
    if (time - too_long_since_.load(relaxed) >= standing_interval) {
      stands_.store(true, relaxed);
    }
    return;
  }
  too_long_since_.store(never, relaxed);
  // A short queue empties now and then even under overload, which must not let a burst in.
  if (waiting == 0 && stands_.load(relaxed) &&
      static_cast<double>(time - too_long_at_.load(relaxed)) >=
          std::max<double>(standing_interval, 4 * mean_gap(time))) {
    stands_.store(false, relaxed);
  }
}

Nanos WaitTarget::excess(std::int64_t ahead, Nanos time) const noexcept {
  return stands_.load(relaxed) ? over_target(ahead, time) : 0;
}

}  // namespace bulkhead::detail
