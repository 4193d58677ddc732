#include "executor/core.hpp"
#include "executor/drain.hpp"
#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/permits.hpp"

#include <bulkhead/lane.hpp>

#include <algorithm>
#include <stdexcept>

namespace bulkhead {
namespace {

using detail::LaneLimits;
using detail::LaneState;

template <class Change>
void change_limits(LaneState& lane, Change change) {
  detail::throw_if_inherited(detail::Core::of(lane.runtime()));
  detail::EndedTasks ended(lane);
  const detail::LaneLock lock(lane, ended.list());
  LaneLimits limits = lane.queue().limits();
  const int slots_before = static_cast<int>(limits.slots);
  change(limits);
  lane.errors().set_slots(static_cast<int>(limits.slots));
  lock->set_limits(limits);
  if (static_cast<int>(limits.slots) < slots_before) {
    lock->drop_heavier_than(static_cast<int>(limits.slots), Reason::bad_weight);
  }
}

void check_limit(const LaneState& lane, const std::string& field, std::optional<int> value,
                 int least, int ceiling) {
  if (value && (*value < least || *value > ceiling)) {
    throw std::invalid_argument("bulkhead: lane '" + *lane.spec().name + "': " + field + " = " +
                                std::to_string(*value) + ": must be from " + std::to_string(least) +
                                " to " + std::to_string(ceiling) + ", its " + field + "_ceiling");
  }
}

}  // namespace

Lane::Lane(LaneState& lane) noexcept : Submitter({lane.share(), &lane.runtime()}, &lane) {}

const std::string& Lane::name() const noexcept { return *lane_->spec().name; }

std::size_t Lane::index() const noexcept { return lane_->spec().index; }

int Lane::max_concurrency() const noexcept {
  return static_cast<int>(lane_->queue().limits().slots);
}

int Lane::queue_capacity() const noexcept {
  return static_cast<int>(lane_->queue().limits().places);
}

std::size_t Lane::active() const noexcept { return lane_->metrics().occupancy().active; }

std::size_t Lane::pending() const noexcept { return lane_->queue().read().pending; }

bool Lane::is_full() const noexcept { return lane_->is_full(); }

void Lane::drain() const {
  const auto core = detail::Core::of(*executor_).share();
  core->require_outsider("Lane::drain");
  wait_until_drained(core->lanes().subspan(index(), 1), detail::Leftover::nothing, detail::never);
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
  check_limit(*lane_, "max_concurrency", limits.max_concurrency, 1, lane_->spec().most_slots);
  check_limit(*lane_, "queue_capacity", limits.queue_capacity, 0, lane_->spec().most_places);
  change_limits(*lane_, [&](LaneLimits& next) {
    next.slots = limits.max_concurrency.value_or(static_cast<int>(next.slots));
    next.places = limits.queue_capacity.value_or(static_cast<int>(next.places));
  });
}

void Lane::pause() const {
  change_limits(*lane_, [](LaneLimits& next) { next.paused = next.ending == 0 ? 1 : 0; });
}

void Lane::resume() const {
  change_limits(*lane_, [](LaneLimits& next) { next.paused = 0; });
}

void Lane::close() const {
  change_limits(*lane_, [](LaneLimits& next) { next.closed = 1; });
}

void Lane::open() const {
  change_limits(*lane_, [](LaneLimits& next) { next.closed = 0; });
}

std::vector<HotKey> Lane::hot_keys() const {
  detail::throw_if_inherited(detail::Core::of(*executor_));
  return lane_->metrics().hot_keys();
}

std::chrono::nanoseconds Lane::retry_after() const noexcept {
  if (!is_full()) {
    return {};
  }
  const auto excess =
      std::max<std::int64_t>(static_cast<std::int64_t>(pending()) - queue_capacity(), 0);
  return std::chrono::nanoseconds(lane_->metrics().time_to_free(excess + 1, lane_->clock().now()));
}

std::optional<Lane> this_task::lane() noexcept {
  LaneState* lane = detail::CurrentTask::lane();
  if (lane == nullptr) {
    return std::nullopt;
  }
  return detail::Access::make<Lane>(*lane);
}

}  // namespace bulkhead
