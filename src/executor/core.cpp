#include "executor/core.hpp"

#include "executor/lane_specs.hpp"
#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/expiry.hpp"
#include "platform/scheduling.hpp"

#include <algorithm>
#include <string>

namespace bulkhead::detail {
namespace {

void let_go(Core* core) noexcept {
  if (is_inherited(core)) {
    return;
  }
  std::int64_t held = 0;
  for (const auto& lane : core->lanes()) {
    held += lane->quiescence().close();
  }
  core->add_late_permits(held);
}

// A thread that runs the code of several lanes needs the largest of their stacks.
std::optional<std::size_t> largest_stack(const Options& options, Lanes lanes, bool of_borrowers) {
  std::size_t largest = 0;
  for (const auto& lane : lanes) {
    if (lane->spec().borrows || !of_borrowers) {
      largest = std::max(largest, lane_options(options, lane->spec().index).stack_size.value_or(0));
    }
  }
  return largest > default_stack_size() ? std::optional(largest) : std::nullopt;
}

}  // namespace

std::shared_ptr<Runtime> Core::create(const Options& options) {
  validate(options);
  std::vector<int> shares;
  for (std::size_t index = 0; options.shared_workers > 0 && index < lane_count(options); ++index) {
    shares.push_back(lane_options(options, index).share);
  }
  const std::shared_ptr<Core> core(new Core(options, shares), &let_go);
  auto lane_owners = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (const auto& lane : core->lanes()) {
    lane_owners->push_back(lane->make_owner());
  }
  core->start_threads(options);
  core->registration_.list(core);
  return {lane_owners, core.get()};
}

Core::Core(const Options& options, std::span<const int> shares)
    : Runtime(options, lane_count(options), shares),
      registration_(options.name),
      lanes_(make_lanes(options)),
      router_(options, lanes_, partition_count(options)),
      threads_(*this, lanes_, options),
      deadlock_detector_(*this, lanes_, threads_.workers()),
      bulk_drop_(lanes_, timers()),
      trimmer_(timers()),
      stats_reader_(*this, lanes_, threads_.workers()) {
  for (const auto& lane : lanes_) {
    lanes_by_name_.emplace(*lane->spec().name, lane.get());
    lane->alarm().set_handler([&state = *lane](Nanos time) { return expire_tasks(state, time); });
  }
  deadlock_alarm().set_handler([this](Nanos time) { return deadlock_detector_.check(time); });
}

// Threads are still running here only if one of them could not start.
Core::~Core() {
  registration_.forget();
  stop_threads();
}

std::vector<std::unique_ptr<LaneState>> Core::make_lanes(const Options& options) {
  const auto handler = std::make_shared<ErrorHandler>(name(), options.on_error);
  std::vector<std::unique_ptr<LaneState>> lanes;
  lanes.reserve(lane_count(options));
  for (std::size_t index = 0; index < lane_count(options); ++index) {
    const LaneOptions& lane = lane_options(options, index);
    LaneSpec spec = spec_of(lane, options);
    spec.name = lasting_name(lane_name(options, index));
    spec.index = index;
    LaneLimits limits;
    limits.slots = lane.max_concurrency;
    limits.places = lane.queue_capacity;
    lanes.push_back(std::make_unique<LaneState>(*this, spec, limits, handler));
  }
  return lanes;
}

void Core::start_threads(const Options& options) {
  trimmer_.attach();
  // Both kinds take short slices, so that CPU-bound workers make no timer late.
  callback_pool().start(
      [this](std::size_t lane, Activity& activity) { serve_callbacks(*lanes_[lane], activity); },
      [this, stack_size = largest_stack(options, lanes_, false),
       mask = SignalMask::of_this_thread()](std::optional<Thread>& thread,
                                            std::function<void()> body) {
        thread.emplace(
            name(), "notify", stack_size,
            [body = std::move(body)] {
              set_slice(short_slice);
              body();
            },
            mask);
      });
  timer_thread_.emplace(
      name(), "timer", std::nullopt,
      [this] {
        set_slice(short_slice);
        timers().run();
      },
      SignalMask::all_asynchronous());
  threads_.start(
      name(), largest_stack(options, lanes_, true),
      [&](std::size_t index) -> const LaneOptions& { return lane_options(options, index); });
}

LaneState* Core::find_lane(std::string_view name) const noexcept {
  const auto found = lanes_by_name_.find(name);
  return found != lanes_by_name_.end() ? found->second : nullptr;
}

Stats Core::stats(StatsReader::Since since) {
  throw_if_inherited(*this);
  Stats stats{.name = name(),
              .bad_routes = router_.bad_routes(),
              .partitions = router_.partitions(),
              .shared_workers = shared_pool().size()};
  stats_reader_.read(stats, since);
  return stats;
}

void Core::require_outsider(std::string_view call) const {
  throw_if_inherited(*this);
  if (CurrentTask::is_inside(*this)) {
    const LaneState* lane = CurrentTask::lane();
    const std::string lane_name = lane != nullptr ? *lane->spec().name : "";
    throw Error(Reason::would_deadlock, lane_name,
                "bulkhead: lane '" + lane_name + "': would_deadlock: " + std::string(call) +
                    " was called from a task or callback of executor '" + name() +
                    "', which it would wait for");
  }
}

}  // namespace bulkhead::detail
