#include "executor/core.hpp"

#include "lane/current_task.hpp"
#include "lane/find_place.hpp"

#include <bulkhead/detail/live_executors.hpp>
#include <bulkhead/executor.hpp>

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace bulkhead {
namespace {

using detail::Core;
using detail::LaneState;
using Since = detail::StatsReader::Since;

[[noreturn]] void no_such_lane(const Core& core, const std::string& which) {
  throw std::out_of_range("bulkhead: executor '" + core.name() + "' has no lane " + which);
}

template <class Count>
std::size_t sum_over_lanes(const Core& core, Count count) noexcept {
  return std::accumulate(core.lanes().begin(), core.lanes().end(), std::size_t{0},
                         [&](std::size_t sum, const auto& lane) { return sum + count(*lane); });
}

}  // namespace

Executor::Executor(const Options& options) : Executor(options, Threads::all) {}

Executor::Executor(const Options& options, Threads threads)
    : Submitter(Core::create(options, threads == Threads::all), nullptr) {}

Executor::~Executor() {
  if (detail::is_inherited(executor_.get())) {
    return;
  }
  if (detail::CurrentTask::is_inside(Core::of(*executor_))) {
    Core::of(*executor_).shut_down_later();
  } else {
    Core::of(*executor_).shutdown();
  }
}

const std::string& Executor::name() const noexcept { return Core::of(*executor_).name(); }

Lane Executor::lane(std::string_view name) const {
  LaneState* lane = Core::of(*executor_).find_lane(name);
  if (lane == nullptr) {
    no_such_lane(Core::of(*executor_), "named '" + std::string(name) + "'");
  }
  return detail::Access::make<Lane>(*lane);
}

Lane Executor::lane(std::size_t index) const {
  if (index >= lane_count()) {
    no_such_lane(Core::of(*executor_),
                 std::to_string(index) + ": it has " + std::to_string(lane_count()));
  }
  return detail::Access::make<Lane>(*Core::of(*executor_).lanes()[index]);
}

Lane Executor::lane_for(Key key) const {
  LaneState* lane = Core::of(*executor_).router().route(key);
  if (lane == nullptr) {
    no_such_lane(Core::of(*executor_), "for the key '" + std::string(key.text()) + "'");
  }
  return detail::Access::make<Lane>(*lane);
}

std::size_t Executor::partitions() const noexcept {
  return Core::of(*executor_).router().partitions();
}

std::size_t Executor::lane_count() const noexcept { return Core::of(*executor_).lanes().size(); }

std::size_t Executor::worker_count() const noexcept { return Core::of(*executor_).worker_count(); }

std::size_t Executor::active() const noexcept {
  return sum_over_lanes(Core::of(*executor_),
                        [](LaneState& lane) { return lane.metrics().occupancy().active; });
}

std::size_t Executor::pending() const noexcept {
  return sum_over_lanes(Core::of(*executor_),
                        [](LaneState& lane) { return lane.metrics().occupancy().queue.pending; });
}

bool Executor::is_full() const noexcept {
  return std::ranges::all_of(Core::of(*executor_).lanes(),
                             [](const auto& lane) { return detail::is_full(*lane, 1); });
}

Stats Executor::stats() const { return Core::of(*executor_).stats(Since::reset); }

std::vector<RunningTask> Executor::running() const { return Core::of(*executor_).running(); }

// These hold their own reference, because a task or callback may destroy the executor meanwhile.

void Executor::reconfigure(const Options& options) {
  Core::of(*executor_).share()->reconfigure(options);
}

void Executor::drain() const {
  const auto core = Core::of(*executor_).share();
  core->drain(core->lanes(), "drain", detail::never);
}

bool Executor::drain_for(Duration patience) const {
  const auto core = Core::of(*executor_).share();
  return core->drain(
      core->lanes(), "drain",
      std::min(detail::after(core->clock().now(), patience.count()), detail::never - 1));
}

std::size_t Executor::reset() {
  return detail::is_inherited(executor_.get()) ? 0 : Core::of(*executor_).share()->reset();
}

void Executor::shutdown() {
  if (detail::is_inherited(executor_.get())) {
    return;
  }
  Core::of(*executor_).require_outsider("shutdown");
  Core::of(*executor_).share()->shutdown();
}

ShutdownReport Executor::shutdown(Duration grace) {
  if (detail::is_inherited(executor_.get())) {
    return {};
  }
  Core::of(*executor_).require_outsider("shutdown");
  return Core::of(*executor_)
      .share()
      ->shutdown(detail::after(executor_->clock().now(), grace.count()));
}

void Executor::dispose() {
  if (detail::is_inherited(executor_.get())) {
    return;
  }
  Core::of(*executor_).require_outsider("dispose");
  Core::of(*executor_).share()->dispose();
}

std::vector<Stats> all_stats() {
  std::vector<Stats> all;
  for (const std::shared_ptr<Core>& core : detail::listed_executors()) {
    all.push_back(core->stats(Since::construction));
  }
  return all;
}

std::vector<detail::LiveExecutor> detail::live_executors() {
  std::vector<LiveExecutor> all;
  for (const std::shared_ptr<Core>& core : listed_executors()) {
    all.push_back({core->stats(Since::construction), core->running()});
    for (const auto& lane : core->lanes()) {
      all.back().lanes.push_back(Access::make<Lane>(*lane));
    }
  }
  return all;
}

}  // namespace bulkhead
