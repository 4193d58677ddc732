#include "dispatch/callback_pool.hpp"

#include "memory/thread_context.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {
namespace {

// A lane waits for up to two of these behind another lane's callback that blocks.
constexpr Nanos relief_check_interval = 1 * millisecond;
// A thread that serves fewer entries between two looks is kept by slow user code.
constexpr std::uint64_t fewest_entries = 8;
// A relief thread that has had nothing to do for this long ends.
constexpr Nanos longest_idle = 100 * millisecond;

}  // namespace

CallbackPool::CallbackPool(std::size_t lanes, TimerThread& timers)
    : lanes_(lanes),
      scheduled_(lanes + 1),
      watchdog_(timers, [this](Nanos time) { return watch(time); }),
      occupied_(lanes) {}

void CallbackPool::start(Serve serve, Launch launch) {
  serve_ = std::move(serve);
  launch_ = std::move(launch);
  if (launch_) {
    const std::lock_guard lock(mutex_);
    add_thread();
  }
}

bool CallbackPool::serve_one_here() noexcept {
  const auto lane = scheduled_.find(
      0, [this](std::size_t each) { return each != lanes_ && scheduled_.claim(each); });
  if (lane) {
    callers_activity_.set_thread();
    serve_(*lane, callers_activity_);
  }
  return lane.has_value();
}

void CallbackPool::add_thread() {
  Runners fresh(1);
  launch_(fresh.front().thread,
          [this, self = fresh.begin(), is_relief = !runners_.empty()] { run(self, is_relief); });
  runners_.splice(runners_.end(), fresh);
}

void CallbackPool::stop() noexcept {
  Runners ending;
  const std::lock_guard lock(mutex_);
  stopping_.store(true);
  work_arrived_.notify();
  ending.splice(ending.end(), runners_);
  ending.splice(ending.end(), retired_);
}

void CallbackPool::schedule(std::size_t lane) noexcept {
  scheduled_.add(lane);
  call_for_help();
}

void CallbackPool::run_last(std::function<void()> job) noexcept {
  last_job_ = std::move(job);
  has_last_job_.store(true);
  schedule(lanes_);
}

// If no thread is busy yet, the one that becomes so sees what is scheduled and calls this again.
void CallbackPool::call_for_help() noexcept {
  work_arrived_.notify();
  if (busy_.load() > 0 && !watchdog_.is_armed()) {
    watchdog_.arm(now() + relief_check_interval);
  }
}

void CallbackPool::run(Runners::iterator self, bool is_relief) noexcept {
  const auto claim = [this](std::size_t lane) { return scheduled_.claim(lane); };
  self->activity.set_thread();
  std::size_t next = 0;
  for (Nanos idle_until = never;;) {
    const bool was_stopping = stopping_.load();
    if (const auto lane = scheduled_.find(next, claim)) {
      busy_.fetch_add(1);
      if (!scheduled_.empty()) {
        call_for_help();
      }
      if (*lane == lanes_) {
        std::exchange(last_job_, nullptr)();
        return;
      }
      serve_(*lane, self->activity);
      served_.fetch_add(1, relaxed);
      busy_.fetch_sub(1);
      next = *lane + 1;
      idle_until = never;
    } else if (was_stopping) {
      return;
    } else if (is_relief && now() >= idle_until) {
      retire(self);
      return;
    } else {
      idle_until = is_relief ? std::min(idle_until, now() + longest_idle) : never;
      ThreadContext::trim_caches();
      work_arrived_.wait(idle_until, [this] { return !scheduled_.empty() || stopping_.load(); });
    }
  }
}

void CallbackPool::retire(Runners::iterator self) noexcept {
  Runners previous;
  const std::lock_guard lock(mutex_);
  if (!stopping_.load()) {
    previous.swap(retired_);
    retired_.splice(retired_.end(), runners_, self);
  }
}

std::size_t CallbackPool::count_occupied_lanes() noexcept {
  for (const Runner& runner : runners_) {
    if (const Activity::Reading doing = runner.activity.read();
        doing.kind != Activity::Kind::idle) {
      occupied_.add(doing.lane);
    }
  }
  std::size_t count = has_last_job_.load() ? 1 : 0;
  occupied_.find(0, [&](std::size_t lane) {
    count += occupied_.claim(lane) ? 1 : 0;
    return false;
  });
  return count;
}

Nanos CallbackPool::watch(Nanos time) noexcept {
  std::size_t waiting = 0;
  scheduled_.find(0, [&](std::size_t /*lane*/) { return ++waiting == most_relief_threads; });
  if (waiting == 0 || stopping_.load()) {
    return never;
  }
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && !stopping_.load()) {
    const std::uint64_t served = served_.load(relaxed);
    if (served - std::exchange(seen_served_, served) < fewest_entries * runners_.size() &&
        busy_.load() >= runners_.size()) {
      const std::size_t most_relief = std::min(2 * count_occupied_lanes(), most_relief_threads);
      try {
        for (; waiting > 0 && runners_.size() <= most_relief; --waiting) {
          add_thread();
        }
      } catch (const std::exception&) {  // The next look tries again.
      }
    }
  }
  return time + relief_check_interval;
}

}  // namespace bulkhead::detail
