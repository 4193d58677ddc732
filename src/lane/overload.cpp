#include "lane/overload.hpp"

#include "lane/complete.hpp"
#include "lane/control.hpp"
#include "locked/fair_order.hpp"

#include <algorithm>
#include <cmath>

namespace bulkhead::detail {
namespace {

struct Unstarted {
  std::int64_t pending;
  std::int64_t without_worker;  // They hold slots. A lane that borrows workers may have many.
  std::int64_t held;

  [[nodiscard]] std::int64_t total() const noexcept { return pending + without_worker; }
};

Unstarted count_unstarted(LaneState& lane) noexcept {
  const LaneQueue::Reading reading = lane.queue().read();
  const std::int64_t in_use = lane.overload().running() + lane.quiescence().held_by_permits();
  return {static_cast<std::int64_t>(reading.pending),
          std::max<std::int64_t>(reading.held - in_use, 0), reading.held};
}

std::int64_t count_waiting_keys(LaneState& lane) noexcept {
  return std::max<std::int64_t>(lane.locked().fair_order()->waiting_keys(), 1);
}

// Keys take turns, so each task that a key has waiting puts one of every other key ahead too.
std::int64_t count_ahead_of_key(LaneState& lane, const Verdict& verdict,
                                const Unstarted& unstarted) noexcept {
  const KeyLoad key = verdict.key.load;
  const std::int64_t keys = count_waiting_keys(lane);
  const std::int64_t own =
      key.waiting + unstarted.without_worker * key.held / std::max<std::int64_t>(unstarted.held, 1);
  // A key with nothing waiting is a cause of the queue only as one of a crowd of such keys.
  const auto crowd = std::max(static_cast<int>(lane.queue().limits().slots), 2);
  if (own == 0 && (verdict.holds_slots || keys < crowd)) {
    return 0;
  }
  return std::min(unstarted.total(), (own + 1) * keys);
}

void end_round(LaneState& lane, const LaneLock& lock) noexcept {
  const LiveOptions options = lane.settings().get();
  if (options.min_concurrency == 0) {
    return;
  }
  // One key gets only every second slot of a fair lane.
  const LimitSearch::Bounds bounds{std::min(options.min_concurrency, options.max_concurrency),
                                   options.max_concurrency, options.is_fair ? 2 : 1};
  const AdaptiveLimit::Lane state{.limit = static_cast<int>(lane.queue().limits().slots),
                                  .bounds = bounds,
                                  .has_waiting = lane.queue().read().pending > 0,
                                  .refusals = lane.metrics().refused_for_room()};
  set_concurrency_limit(lane, lock, lane.overload().limit().end_round(state, lane.clock().now()));
}

}  // namespace

bool would_wait_too_long(LaneState& lane, const Verdict& verdict) noexcept {
  WaitTarget& target = lane.overload().wait_target();
  const Unstarted unstarted = count_unstarted(lane);
  const Nanos time = lane.clock().now();
  target.note_arrival(unstarted.total(), time);
  return target.excess(
             verdict.is_fair ? count_ahead_of_key(lane, verdict, unstarted) : unstarted.total(),
             time) > 0;
}

void adapt_limit(LaneState& lane, int weight, Reason reason) noexcept {
  if (lane.overload().limit().count(weight, reason == Reason::none)) {
    EndedTasks granted(lane);
    end_round(lane, LaneLock(lane, granted.list()));
    granted.hand_off();  // The caller still holds slots, so no callback may run here.
  }
}

void adapt_limit(LaneState& lane, const LaneLock& lock, int weight, Reason reason) noexcept {
  if (lane.overload().limit().count(weight, reason == Reason::none)) {
    end_round(lane, lock);
  }
}

void note_shortage(LaneState& lane, const Request& request, Reason reason) noexcept {
  const LaneMetrics::Occupancy present = lane.metrics().occupancy();
  const auto tasks = static_cast<double>(present.active + present.queue.pending);
  double to_end = 0;
  if (reason == Reason::key_full) {
    to_end = static_cast<double>(count_waiting_keys(lane));  // Until the key has had a turn.
  } else if (const std::uint64_t limit = lane.bytes().limit(); request.bytes <= limit) {
    const auto used = static_cast<double>(lane.bytes().used());
    const double lacking = used - static_cast<double>(limit - request.bytes);
    to_end = std::max(std::ceil(tasks * lacking / std::max(used, 1.0)), 1.0);
  }
  lane.overload().expect_room_at(present.ended +
                                 static_cast<std::uint64_t>(std::min(to_end, tasks)));
}

Nanos time_until_room(LaneState& lane) noexcept {
  const Nanos time = lane.clock().now();
  const LaneMetrics::Occupancy present = lane.metrics().occupancy();
  std::int64_t to_end = std::min(lead(lane.overload().room_at(), present.ended),
                                 static_cast<std::int64_t>(present.active + present.queue.pending));
  if (is_full(lane, 1)) {
    const std::int64_t excess =
        static_cast<std::int64_t>(present.queue.pending) - lane.settings().queue_capacity();
    to_end = std::max({to_end, excess + 1, std::int64_t{1}});
  }
  return std::max(to_end > 0 ? lane.metrics().time_to_free(to_end, time) : 0,
                  lane.overload().wait_target().excess(count_unstarted(lane).total(), time));
}

}  // namespace bulkhead::detail
