#include "executor/core.hpp"

#include "executor/plan.hpp"
#include "lane/frame.hpp"
#include "platform/scheduling.hpp"

#include <limits>
#include <string>

namespace bulkhead::detail {
namespace {

void let_go(Core* core) noexcept {
  if (is_inherited(core)) {
    return;
  }
  std::int64_t held = 0;
  for (const auto& lane : core->lanes) {
    held += lane->ledger.close();
  }
  core->add_late_permits(held);
}

}  // namespace

std::shared_ptr<Core> Core::create(const Options& options) {
  validate(options);
  std::vector<int> shares;
  for (std::size_t index = 0; options.shared_workers > 0 && index < lane_count(options); ++index) {
    shares.push_back(lane_options(options, index).share);
  }
  std::shared_ptr<Core> core(new Core(options, shares), &let_go);
  core->start_threads(options);
  core->registration.list(core);
  return core;
}

Core::Core(const Options& options, std::span<const int> shares)
    : Host(options, lane_count(options), shares),
      dispatcher(options, partition_count(options)),
      registration(options.name),
      crew(*this, options) {
  const auto handler = std::make_shared<ErrorHandler>(registration.name(), options.on_error);
  lanes.reserve(lane_count(options));
  for (std::size_t index = 0; index < lane_count(options); ++index) {
    const LaneOptions& lane = lane_options(options, index);
    LaneSpec spec = spec_of(lane, options);
    spec.name = lasting_name(lane_name(options, index));
    spec.index = index;
    Terms terms;
    terms.slots = lane.max_concurrency;
    terms.places = lane.queue_capacity;
    lanes.push_back(std::make_unique<LaneCore>(*this, spec, terms, handler));
    lanes_by_name.emplace(*spec.name, lanes.back().get());
  }
}

// Threads are still running here only if one of them could not start.
Core::~Core() { stop_threads(); }

void Core::start_threads(const Options& options) {
  enable_heavy_fences();
  trimmer.attach();
  // Short slices, so that CPU-bound workers make no timer late.
  timekeeper_thread_.emplace(
      registration.name(), "timer", std::nullopt,
      [this] {
        set_slice(short_slice);
        timekeeper.run();
      },
      SignalMask::all_asynchronous());
  notifier_thread_.emplace(registration.name(), "notify", std::nullopt, [this] {
    set_slice(short_slice);
    run_notifier();
  });
  crew.start(registration.name(), lanes,
             [&](std::size_t index) -> const LaneOptions& { return lane_options(options, index); });
}

// A lane that would refuse the task is the last choice, however short its queue.
std::int64_t Core::load_of(std::size_t lane) const noexcept {
  const LaneQueue& queue = lanes[lane]->queue;
  const Terms terms = queue.terms();
  const std::int64_t load = queue.load();
  const bool refuses =
      terms.closed != 0 || load >= terms.open_slots() + static_cast<int>(terms.places);
  return refuses ? std::numeric_limits<std::int64_t>::max() / 2 + load : load;
}

Stats Core::stats(StatsReader::Since since) {
  throw_if_inherited(*this);
  Stats stats{.name = registration.name(),
              .bad_routes = bad_routes.load(relaxed),
              .partitions = dispatcher.partitions(),
              .shared_workers = shared_workers};
  stats_reader_.read(stats, lanes, crew.workers(), since);
  return stats;
}

void Core::require_outsider(std::string_view call) const {
  throw_if_inherited(*this);
  if (Frame::inside(*this)) {
    const LaneCore* lane = Frame::current_lane();
    const std::string name = lane != nullptr ? *lane->spec.name : "";
    throw Error(Reason::would_deadlock, name,
                "bulkhead: lane '" + name + "': would_deadlock: " + std::string(call) +
                    " was called from a task or callback of executor '" + registration.name() +
                    "', which it would wait for");
  }
}

}  // namespace bulkhead::detail
