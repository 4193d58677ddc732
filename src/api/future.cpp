// The calls of `Future` that involve its executor.

#include "executor/registry.hpp"
#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/worker.hpp"
#include "results/join.hpp"
#include "results/promise.hpp"
#include "waiting/spin_policy.hpp"

#include <bulkhead/future.hpp>

#include <algorithm>
#include <optional>

namespace bulkhead::detail {
namespace {

// When a wait ends. The parts of a join share one, which starts at the first of them that is waited
// for. A timed wait stays one however long it is, because its caller expects no exception.
class WaitLimit {
 public:
  WaitLimit() = default;
  explicit WaitLimit(Duration patience) noexcept : patience_(patience) {}

  Nanos on_steady_clock() noexcept { return patience_ ? end(steady_end_, now()) : never; }
  Nanos on_manual_clock(Nanos time) noexcept { return patience_ ? end(manual_end_, time) : never; }

 private:
  Nanos end(Nanos& known, Nanos time) const noexcept {
    if (known == never) {
      known = std::min(after(time, patience_.value_or(Duration()).count()), never - 1);
    }
    return known;
  }

  std::optional<Duration> patience_;
  Nanos steady_end_ = never;
  Nanos manual_end_ = never;
};

// False if the limit came first, or if the wait could never end.
bool wait_for_task(FutureState& state, Origin origin, WaitLimit& limit) noexcept {
  run_pending_callbacks();
  if ((phase::of(state).load() & (phase::manual | phase::ready)) == phase::manual) {
    Runtime& runtime = origin.lane->runtime();
    return runtime.drive(limit.on_manual_clock(runtime.clock().now()),
                         [&] { return is_ready(state); });
  }
  const Nanos until = limit.on_steady_clock();
  Worker* worker = nullptr;
  BlockedWait blocked{.lane = origin.lane, .future = &state, .is_timed = until != never};
  spin_then_sleep(
      until, [&] { return (phase::of(state).load() & (phase::ready | phase::interrupted)) != 0; },
      [&] {
        if (worker == nullptr) {
          worker = CurrentTask::worker_of(origin.executor);
          if (worker != nullptr) {
            worker->begin_wait(blocked);
          }
        }
        sleep_on(state, until);
      });
  if (worker != nullptr) {
    worker->end_wait();
    if (blocked.is_deadlocked) {
      phase::of(state).fetch_and(~phase::interrupted);
    }
  }
  return is_ready(state);
}

// Null once the future is ready. Otherwise the lane of the task whose wait failed. Joins nest only
// as deep as their types do.
LaneState* wait_until_ready(FutureState& state, Origin origin, WaitLimit& limit) noexcept {
  if (!is_join(state)) {
    return wait_for_task(state, origin, limit) ? nullptr : origin.lane;
  }
  for (JoinPart part = unready_part(state); part.state != nullptr; part = unready_part(state)) {
    if (LaneState* lane = wait_until_ready(*part.state, part.origin, limit)) {
      return lane;
    }
  }
  return nullptr;
}

}  // namespace

bool wait_for(FutureState& state, Origin origin, Duration patience) noexcept {
  WaitLimit limit(patience);
  return is_ready(state) || wait_until_ready(state, origin, limit) == nullptr;
}

void wait(FutureState& state, Origin origin) {
  WaitLimit none;
  if (LaneState* lane = is_ready(state) ? nullptr : wait_until_ready(state, origin, none)) {
    throw Error(lane->verdict(Reason::would_deadlock));
  }
}

void report_callback_error(Origin origin, const std::string& lane) noexcept {
  if (origin.lane != nullptr && origin.lane == CurrentTask::lane()) {
    origin.lane->errors().report(Reason::threw, std::current_exception());
  } else if (const ErrorSink::Owner sink = find_error_sink(origin)) {
    sink->report(Reason::threw, std::current_exception());
  } else {
    report_without_executor(lane, std::current_exception());
  }
}

}  // namespace bulkhead::detail
