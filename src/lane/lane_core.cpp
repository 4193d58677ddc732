#include "lane/lane_core.hpp"

#include "memory/hazard_pointer.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {

void Host::add_late_permits(std::int64_t weight) noexcept {
  if (late_permits_.fetch_add(weight) + weight == 0) {
    HazardPointer::wait_for_none(this);
    delete this;
  }
}

LaneCore::LaneCore(Host& owner, const LaneSpec& settings, Terms terms,
                   std::shared_ptr<ErrorHandler> handler)
    : Alarm(owner.timekeeper),
      host(owner),
      spec(settings),
      watches_all(spec.max_wait != never || host.context.capture),
      trays(static_cast<std::size_t>(spec.workers + spec.spares)),
      queue(terms, static_cast<std::size_t>(spec.most_slots) + spec.most_places),
      sink(new ErrorSink(std::move(handler), spec.name, static_cast<int>(terms.slots))) {}

[[gnu::noinline]] void LaneCore::find_worker(Parker::State idle, FairShare::Line line) noexcept {
  if (idle.sleeping != 0) {
    if (has_runnable()) {
      parker.notify();
    }
    return;
  }
  if (!host.fair_share.is_listed(spec.index)) {
    // A submitter does not check, because that would read the takers' cache line.
    if (line == FairShare::Line::backlog && !has_runnable()) {
      return;
    }
    host.fair_share.list(spec.index, line);
  }
  host.lobby.call_worker([this] { return has_runnable(); });
}

LaneCore::Occupancy LaneCore::occupancy() const noexcept {
  const LaneQueue::Reading reading = queue.read();
  const std::int64_t ended =
      std::clamp<std::int64_t>(lead(reading.released, counters.surplus.load()), 0,
                               static_cast<std::int64_t>(reading.accepted));
  const std::int64_t slots = std::clamp<std::int64_t>(reading.held, 0, spec.most_slots);
  const std::int64_t active = std::clamp<std::int64_t>(
      lead(reading.accepted, reading.pending) - ended, 0, slots + spares_on_duty.load());
  return {reading, static_cast<std::uint64_t>(ended), static_cast<std::uint64_t>(active), slots};
}

void LaneCore::measure_peaks() noexcept {
  const Occupancy now = occupancy();
  counters.peak_active.note(now.active);
  counters.peak_pending.note(now.queue.pending);
}

}  // namespace bulkhead::detail
