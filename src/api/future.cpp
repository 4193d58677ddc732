// The calls of `Future` that involve its executor.

#include "executor/registry.hpp"
#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/worker.hpp"
#include "results/promise.hpp"
#include "waiting/spin_policy.hpp"

#include <bulkhead/future.hpp>

#include <algorithm>
#include <optional>

namespace bulkhead::detail {
namespace {

// False if `patience` ran out first, or if the wait could never end. A timed wait stays one however
// long it is, because its caller expects no exception.
bool wait_until_ready(FutureState& state, Origin origin,
                      std::optional<Duration> patience) noexcept {
  const auto end_of_wait = [&](Nanos time) {
    return patience ? std::min(after(time, patience->count()), never - 1) : never;
  };
  run_pending_callbacks();
  if ((phase::of(state).load() & (phase::manual | phase::ready)) == phase::manual) {
    Runtime& runtime = origin.lane->runtime();
    return runtime.drive(end_of_wait(runtime.clock().now()), [&] { return is_ready(state); });
  }
  const Nanos until = patience ? end_of_wait(now()) : never;
  Worker* worker = nullptr;
  BlockedWait blocked{.lane = origin.lane, .future = &state, .is_timed = until != never};
  spin_then_sleep(
      until, [&] { return (phase::of(state).load() & (phase::ready | phase::interrupted)) != 0; },
      [&] {
        if (worker == nullptr && (worker = CurrentTask::worker_of(origin.executor)) != nullptr) {
          worker->begin_wait(blocked);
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

}  // namespace

bool wait_for(FutureState& state, Origin origin, Duration patience) noexcept {
  return is_ready(state) || wait_until_ready(state, origin, patience);
}

void wait(FutureState& state, Origin origin) {
  if (!is_ready(state) && !wait_until_ready(state, origin, std::nullopt)) {
    throw Error(origin.lane->verdict(Reason::would_deadlock));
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
