#include "lane/control.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

int within_options(const LaneSettings& settings, int slots) noexcept {
  const int least = settings.min_concurrency();
  return least == 0 ? settings.max_concurrency()
                    : std::min(std::max(slots, least), settings.max_concurrency());
}

}  // namespace

void apply_options(LaneState& lane, const LaneLock& lock, const LiveOptions& options) noexcept {
  LaneLimits limits = lane.queue().limits();
  const int slots_before = lane.settings().max_concurrency();
  lane.settings().set(options);
  lane.errors().set_slots(options.max_concurrency);
  lane.bytes().set_limit(options.max_bytes);
  lane.overload().wait_target().set_target(options.target_wait);
  lane.overload().expect_room_at(0);
  lock->configure(options.queue_capacity, options.is_fair, options.key_rules);
  const int slots = within_options(lane.settings(), static_cast<int>(limits.slots));
  limits.slots = slots;
  limits.fair = options.is_fair ? 1 : 0;
  lock->set_limits(limits);
  if (options.max_concurrency < slots_before) {
    lock->drop_heavier_than(options.max_concurrency, Reason::bad_weight);
  }
}

void set_concurrency_limit(LaneState& lane, const LaneLock& lock, int slots) noexcept {
  LaneLimits limits = lane.queue().limits();
  slots = within_options(lane.settings(), slots);
  if (limits.starved != 0 || slots == static_cast<int>(limits.slots)) {
    return;
  }
  limits.slots = slots;
  lock->set_limits(limits);
  if (lane.workers().heaviest() > slots && lock->heaviest_waiting() > slots) {
    limits.slots = lock->heaviest_waiting();
    lock->set_limits(limits);
  }
}

}  // namespace bulkhead::detail
