#include "executor/core.hpp"
#include "executor/quiet.hpp"
#include "lane/frame.hpp"
#include "lane/permits.hpp"
#include "lane/section.hpp"
#include "lane/stall.hpp"

#include <bulkhead/lane.hpp>

#include <algorithm>
#include <stdexcept>

namespace bulkhead {
namespace {

using detail::LaneCore;
using detail::Nanos;
using detail::Terms;

template <class Change>
void change_terms(LaneCore& lane, Change change) {
  detail::throw_if_inherited(detail::Core::of(lane.host));
  detail::Aftermath aftermath(lane);
  detail::Section section(aftermath);
  Terms terms = lane.queue.terms();
  const int slots_before = static_cast<int>(terms.slots);
  change(terms);
  lane.sink->set_slots(static_cast<int>(terms.slots));
  section.set_terms(terms);
  if (static_cast<int>(terms.slots) < slots_before) {
    section.drop_heavier_than(static_cast<int>(terms.slots), Reason::bad_weight);
  }
}

void check_limit(const LaneCore& lane, const std::string& field, std::optional<int> value,
                 int least, int ceiling) {
  if (value && (*value < least || *value > ceiling)) {
    throw std::invalid_argument("bulkhead: lane '" + *lane.spec.name + "': " + field + " = " +
                                std::to_string(*value) + ": must be from " + std::to_string(least) +
                                " to " + std::to_string(ceiling) + ", its " + field + "_ceiling");
  }
}

}  // namespace

const std::string& Lane::name() const noexcept { return *lane_->spec.name; }

std::size_t Lane::index() const noexcept { return lane_->spec.index; }

int Lane::max_concurrency() const noexcept { return static_cast<int>(lane_->queue.terms().slots); }

int Lane::queue_capacity() const noexcept { return static_cast<int>(lane_->queue.terms().places); }

std::size_t Lane::active() const noexcept { return lane_->occupancy().active; }

std::size_t Lane::pending() const noexcept { return lane_->queue.read().pending; }

bool Lane::is_full() const noexcept { return lane_->is_full(); }

void Lane::drain() const {
  const auto core = detail::Core::of(host_);
  core->require_outsider("Lane::drain");
  wait_until_quiet(std::span(core->lanes).subspan(index(), 1), detail::Quiet::empty, detail::never);
}

std::optional<Permit> Lane::try_acquire(const TaskOptions& options) const {
  detail::Submission submission =
      start(nullptr, options, detail::Submission::Mode::slot_or_nothing);
  return detail::try_acquire(submission);
}

Future<Permit> Lane::acquire(const TaskOptions& options) const {
  detail::Submission submission = start(nullptr, options, detail::Submission::Mode::may_queue);
  return detail::acquire(submission);
}

void Lane::set_limits(const Limits& limits) const {
  check_limit(*lane_, "max_concurrency", limits.max_concurrency, 1, lane_->spec.most_slots);
  check_limit(*lane_, "queue_capacity", limits.queue_capacity, 0, lane_->spec.most_places);
  const Lane kept = *this;  // A dropped task's callback may destroy this handle.
  change_terms(*lane_, [&](Terms& terms) {
    terms.slots = limits.max_concurrency.value_or(static_cast<int>(terms.slots));
    terms.places = limits.queue_capacity.value_or(static_cast<int>(terms.places));
  });
  detail::Stall::end_hopeless_waits(*kept.lane_);
}

void Lane::pause() const {
  change_terms(*lane_, [](Terms& terms) { terms.paused = terms.ending == 0 ? 1 : 0; });
}

void Lane::resume() const {
  change_terms(*lane_, [](Terms& terms) { terms.paused = 0; });
}

void Lane::close() const {
  change_terms(*lane_, [](Terms& terms) { terms.closed = 1; });
}

void Lane::open() const {
  change_terms(*lane_, [](Terms& terms) { terms.closed = 0; });
}

std::vector<HotKey> Lane::hot_keys() const {
  detail::throw_if_inherited(detail::Core::of(lane_->host));
  return lane_->hot_keys.read(detail::now());
}

std::chrono::nanoseconds Lane::retry_after() const noexcept {
  constexpr Nanos shortest = detail::microsecond;
  constexpr Nanos longest = 60 * detail::second;
  // With nothing to go by, a wait that is cheap for the caller and no flood for the lane.
  constexpr Nanos unknown = 100 * detail::millisecond;
  if (!is_full()) {
    return {};
  }
  const detail::DrainRate& rate = lane_->counters.drain_rate;
  const Nanos excess = std::max<Nanos>(static_cast<Nanos>(pending()) - queue_capacity(), 0);
  const Nanos per_slot = rate.per_slot() != 0 ? std::min(rate.per_slot(), longest) : unknown;
  const Nanos stuck_for = rate.last_activity() != 0 ? detail::now() - rate.last_activity() : 0;
  return std::chrono::nanoseconds(
      std::clamp(std::max(per_slot * (excess + 1), stuck_for), shortest, longest));
}

std::optional<Lane> this_task::lane() noexcept {
  LaneCore* lane = detail::Frame::current_lane();
  if (lane == nullptr) {
    return std::nullopt;
  }
  return Lane(lane->host.shared_from_this(), *lane);
}

}  // namespace bulkhead
