#include "executor/core.hpp"

#include "executor/drain.hpp"
#include "executor/lane_specs.hpp"
#include "lane/cancel.hpp"
#include "lane/complete.hpp"
#include "lane/control.hpp"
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

std::shared_ptr<Runtime> Core::create(const Options& options, bool has_threads) {
  // A manual clock starts at the same time in every run, and before any time of the system's.
  constexpr Nanos manual_start = Nanos{1} << 30;
  validate(options);
  const std::shared_ptr<Core> core(new Core(options, has_threads ? Clock() : Clock(manual_start)),
                                   &let_go);
  auto lane_owners = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (const auto& lane : core->lanes()) {
    lane_owners->push_back(lane->make_owner());
  }
  core->start_threads(options);
  core->registration_.list(core);
  return {lane_owners, core.get()};
}

Core::Core(const Options& options, Clock clock)
    : Runtime(options, lane_count(options), shares_of(options), clock),
      registration_(options.name),
      lanes_(make_lanes(options)),
      router_(options, lanes_, partition_count(options)),
      threads_(*this, lanes_, options),
      deadlock_detector_(*this, lanes_, threads_.workers()),
      bulk_drop_(lanes_, timers()),
      trimmer_(timers()),
      manual_driver_(*this, lanes_, threads_.workers()),
      fixed_options_{.name = options.name,
                     .partitions = options.partitions,
                     .each = options.each,
                     .lanes = options.lanes,
                     .partitioner = options.partitioner,
                     .shared_workers = options.shared_workers,
                     .hand_size = options.hand_size},
      stats_reader_(*this, lanes_, threads_.workers()) {
  for (const auto& lane : lanes_) {
    lanes_by_name_.emplace(*lane->spec().name, lane.get());
    lane->alarm().set_handler([&state = *lane](Nanos time) { return expire_tasks(state, time); });
  }
  cancel_watchdog().set_action([this] { return cancel_stopped_tasks(lanes_); });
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
    LaneState& state =
        *lanes.emplace_back(std::make_unique<LaneState>(*this, spec, limits, handler));
    const LiveOptions live = live_options_of(lane);
    if (live.is_fair) {
      state.locked().prepare_fair();
    }
    TaskList none;
    apply_options(state, LaneLock(state, none), live);
  }
  return lanes;
}

void Core::start_threads(const Options& options) {
  const auto serve = [this](std::size_t lane, Activity& activity) {
    serve_callbacks(*lanes_[lane], activity);
  };
  if (clock().is_manual()) {
    callback_pool().start(serve, nullptr);
    return;
  }
  trimmer_.attach();
  // Both kinds take short slices, so that CPU-bound workers make no timer late.
  callback_pool().start(serve, [this, stack_size = largest_stack(options, lanes_, false),
                                slack = timer_slack(), mask = SignalMask::of_this_thread()](
                                   std::optional<Thread>& thread, std::function<void()> body) {
    thread.emplace(
        name(), "notify", stack_size,
        [slack, body = std::move(body)] {
          set_slice(short_slice);
          set_timer_slack(slack);  // The timer thread starts the relief threads.
          body();
        },
        mask);
  });
  timer_thread_.emplace(
      name(), "timer", std::nullopt,
      [this] {
        set_slice(short_slice);
        set_timer_slack(1);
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

std::vector<RunningTask> Core::running() {
  throw_if_inherited(*this);
  return stats_reader_.running();
}

bool Core::drain(Lanes lanes, std::string_view call, Nanos until) {
  require_outsider(call);
  const bool is_drained = wait_until_drained(lanes, Leftover::nothing, until);
  if (!is_drained && until == never) {
    throw Error(Reason::would_deadlock, "",
                "bulkhead: would_deadlock: nothing could end " + std::string(call) +
                    " of manual executor '" + name() + "', as with a held permit or a paused lane");
  }
  return is_drained;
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
