#include "executor/core.hpp"

#include "lane/complete.hpp"
#include "lane/control.hpp"
#include "lane/current_task.hpp"
#include "lane/find_place.hpp"
#include "lane/overload.hpp"
#include "lane/permits.hpp"

#include <bulkhead/lane.hpp>

#include <stdexcept>

namespace bulkhead {
namespace {

using detail::LaneLimits;
using detail::LaneState;

// Calls `action(lock)` under the lane's lock, and then finishes the tasks that it ended.
template <class Action>
void with_lock(LaneState& lane, Action action) {
  detail::throw_if_inherited(detail::Core::of(lane.runtime()));
  detail::EndedTasks ended(lane);
  action(detail::LaneLock(lane, ended.list()));
}

template <class Change>
void change_limits(LaneState& lane, Change change) {
  with_lock(lane, [&](const detail::LaneLock& lock) {
    LaneLimits limits = lane.queue().limits();
    change(limits);
    lock->set_limits(limits);
  });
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

int Lane::max_concurrency() const noexcept { return lane_->settings().max_concurrency(); }

int Lane::queue_capacity() const noexcept { return lane_->settings().queue_capacity(); }

std::size_t Lane::active() const noexcept { return lane_->metrics().occupancy().active; }

std::size_t Lane::pending() const noexcept { return lane_->metrics().occupancy().queue.pending; }

bool Lane::is_full() const noexcept { return detail::is_full(*lane_, 1); }

void Lane::drain() const {
  const auto core = detail::Core::of(*executor_).share();
  core->drain(core->lanes().subspan(index(), 1), "Lane::drain", detail::never);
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

std::optional<Permit> Lane::try_acquire(Key key, const TaskOptions& options) const {
  detail::Submission submission = start(&key, options, detail::Submission::Mode::slot_or_nothing);
  return detail::try_acquire(submission);
}

Future<Permit> Lane::acquire(Key key, const TaskOptions& options) const {
  detail::Submission submission = start(&key, options, detail::Submission::Mode::may_queue);
  return detail::acquire(submission);
}

void Lane::set_limits(const Limits& limits) const {
  check_limit(*lane_, "max_concurrency", limits.max_concurrency, 1, lane_->spec().most_slots);
  check_limit(*lane_, "queue_capacity", limits.queue_capacity, 0, lane_->spec().most_places);
  with_lock(*lane_, [&](const detail::LaneLock& lock) {
    detail::LiveOptions options = lane_->settings().get();
    options.max_concurrency = limits.max_concurrency.value_or(options.max_concurrency);
    options.queue_capacity = limits.queue_capacity.value_or(options.queue_capacity);
    detail::apply_options(*lane_, lock, options);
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

std::vector<KeyStats> Lane::keys() const {
  constexpr std::size_t most_keys = 16;
  std::vector<KeyStats> largest;
  if (const detail::FairOrder* order = lane_->locked().fair_order()) {
    with_lock(*lane_, [&](const detail::LaneLock& lock) {
      lock->pull_all();
      largest = order->largest_keys(most_keys);
    });
  }
  return largest;
}

std::chrono::nanoseconds Lane::retry_after() const noexcept {
  return std::chrono::nanoseconds(detail::time_until_room(*lane_));
}

std::optional<Lane> this_task::lane() noexcept {
  LaneState* lane = detail::CurrentTask::lane();
  if (lane == nullptr) {
    return std::nullopt;
  }
  return detail::Access::make<Lane>(*lane);
}

}  // namespace bulkhead
