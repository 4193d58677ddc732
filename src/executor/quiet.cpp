#include "executor/quiet.hpp"

#include "lane/section.hpp"
#include "waiting/patience.hpp"

#include <optional>

namespace bulkhead::detail {
namespace {

// If the lane is quiet, the weight that it has settled. The ledger is read first and never
// overtakes the queue, so if the two agree, they agreed when the ledger was read.
std::optional<std::uint64_t> quiet_mark(LaneCore& lane, Quiet quiet) noexcept {
  const std::uint64_t settled = lane.ledger.settled();
  if (quiet == Quiet::empty) {
    // A permit that this misses was granted after `settled` was read, so the queue is ahead.
    const bool is_empty =
        lane.ledger.held_by_permits() == 0 && settled == lane.queue.accepted_weight();
    return is_empty ? std::optional(settled) : std::nullopt;
  }
  if (settled == lane.queue.accepted_weight()) {
    return settled;
  }
  if (quiet == Quiet::settled || lane.ledger.held_by_permits() <= 0) {
    return std::nullopt;
  }
  Aftermath aftermath(lane);
  Section section(aftermath);
  section.pull_all();
  const std::uint64_t granted = lane.backlog.granted_weight();
  return lane.ledger.settled() == granted ? std::optional(granted) : std::nullopt;
}

std::optional<std::uint64_t> wait_for_lane(LaneCore& lane, Quiet quiet, Nanos until,
                                           bool on_notifier) noexcept {
  Host& host = lane.host;
  std::optional<std::uint64_t> mark;
  const auto ready = [&] {
    if (!mark) {
      mark = quiet_mark(lane, quiet);
    }
    return mark.has_value();
  };
  spin_then_sleep(callers_patience, until, ready, [&] {
    lane.drainers.fetch_add(1);
    host.quiet_parker.wait(until,
                           [&] { return ready() || (on_notifier && host.notifier.has_work()); });
    lane.drainers.fetch_sub(1);
    if (on_notifier) {
      host.notifier.serve();
    }
  });
  return mark;
}

}  // namespace

// A task may post to a lane that has already been seen quiet. Marks only grow, so if a second pass
// finds every lane quiet with the same total, nothing happened anywhere between the two.
bool wait_until_quiet(Lanes lanes, Quiet quiet, Nanos until, bool on_notifier) noexcept {
  finish_deferred_grants();
  for (std::optional<std::uint64_t> previous;;) {
    std::uint64_t total = 0;
    for (const auto& lane : lanes) {
      const auto mark = wait_for_lane(*lane, quiet, until, on_notifier);
      if (!mark) {
        return false;
      }
      total += *mark;
    }
    if (lanes.size() == 1 || total == previous) {
      return true;
    }
    previous = total;
  }
}

}  // namespace bulkhead::detail
