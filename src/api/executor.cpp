#include "executor/core.hpp"
#include "executor/quiet.hpp"
#include "lane/frame.hpp"

#include <bulkhead/executor.hpp>

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace bulkhead {
namespace {

using detail::Core;
using detail::LaneCore;
using Since = detail::StatsReader::Since;

[[noreturn]] void no_such_lane(const Core& core, const std::string& which) {
  throw std::out_of_range("bulkhead: executor '" + core.registration.name() + "' has no lane " +
                          which);
}

template <class Count>
std::size_t sum_over_lanes(const Core& core, Count count) noexcept {
  return std::accumulate(core.lanes.begin(), core.lanes.end(), std::size_t{0},
                         [&](std::size_t sum, const auto& lane) { return sum + count(*lane); });
}

}  // namespace

Executor::Executor(const Options& options) : Submitter(Core::create(options), nullptr) {}

Executor::~Executor() {
  if (detail::is_inherited(host_.get())) {
    return;
  }
  if (detail::Frame::inside(Core::of(*host_))) {
    Core::of(*host_).abandon();
  } else {
    Core::of(*host_).shutdown();
  }
}

const std::string& Executor::name() const noexcept { return Core::of(*host_).registration.name(); }

Lane Executor::lane(std::string_view name) const {
  const auto found = Core::of(*host_).lanes_by_name.find(name);
  if (found == Core::of(*host_).lanes_by_name.end()) {
    no_such_lane(Core::of(*host_), "named '" + std::string(name) + "'");
  }
  return {host_, *found->second};
}

Lane Executor::lane(std::size_t index) const {
  if (index >= lane_count()) {
    no_such_lane(Core::of(*host_),
                 std::to_string(index) + ": it has " + std::to_string(lane_count()));
  }
  return {host_, *Core::of(*host_).lanes[index]};
}

Lane Executor::lane_for(Key key) const {
  LaneCore* lane = Core::of(*host_).route(&key);
  if (lane == nullptr) {
    no_such_lane(Core::of(*host_), "for the key '" + std::string(key.text()) + "'");
  }
  return {host_, *lane};
}

std::size_t Executor::partitions() const noexcept {
  return Core::of(*host_).dispatcher.partitions();
}

std::size_t Executor::lane_count() const noexcept { return Core::of(*host_).lanes.size(); }

std::size_t Executor::worker_count() const noexcept {
  return Core::of(*host_).crew.workers().size();
}

std::size_t Executor::active() const noexcept {
  return sum_over_lanes(Core::of(*host_),
                        [](const LaneCore& lane) { return lane.occupancy().active; });
}

std::size_t Executor::pending() const noexcept {
  return sum_over_lanes(Core::of(*host_),
                        [](const LaneCore& lane) { return lane.queue.read().pending; });
}

bool Executor::is_full() const noexcept {
  return std::ranges::all_of(Core::of(*host_).lanes,
                             [](const auto& lane) { return lane->is_full(); });
}

Stats Executor::stats() const { return Core::of(*host_).stats(Since::reset); }

// These hold their own reference, because a task or callback may destroy the executor meanwhile.

void Executor::drain() const { drain_for(std::chrono::nanoseconds::max()); }

bool Executor::drain_for(Duration patience) const {
  Core::of(*host_).require_outsider("drain");
  return wait_until_quiet(Core::of(host_)->lanes, detail::Quiet::empty,
                          detail::after(detail::now(), patience.count()));
}

std::size_t Executor::reset() {
  return detail::is_inherited(host_.get()) ? 0 : Core::of(host_)->reset();
}

void Executor::shutdown() {
  if (detail::is_inherited(host_.get())) {
    return;
  }
  Core::of(*host_).require_outsider("shutdown");
  Core::of(host_)->shutdown();
}

ShutdownReport Executor::shutdown(Duration grace) {
  if (detail::is_inherited(host_.get())) {
    return {};
  }
  Core::of(*host_).require_outsider("shutdown");
  return Core::of(host_)->shutdown(detail::after(detail::now(), grace.count()));
}

void Executor::dispose() {
  if (detail::is_inherited(host_.get())) {
    return;
  }
  Core::of(*host_).require_outsider("dispose");
  Core::of(host_)->dispose();
}

std::vector<Stats> all_stats() {
  std::vector<Stats> all;
  for (const std::shared_ptr<Core>& core : detail::listed_executors()) {
    all.push_back(core->stats(Since::construction));
  }
  return all;
}

}  // namespace bulkhead
