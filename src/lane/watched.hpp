#pragma once

#include "platform/sync.hpp"
#include "queue/task_list.hpp"
#include "time/timer_wheel.hpp"

#include <bulkhead/outcome.hpp>

#include <algorithm>
#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

namespace bulkhead::detail {

class Host;
class LaneCore;
struct Worker;

/// Stands in the queue for a task that is not plain, or for a permit that waits. Plain tasks carry
/// none of this. Once it is published, what is not atomic changes only under the lane's lock, or on
/// the one thread that took it out of the queue.
struct Watched : Timer, Removable {
  struct OnStop {
    Watched* watched;
    void operator()() const noexcept;
  };

  /// What only some need, in a record of its own.
  struct Extras {
    std::stop_source source{std::nostopstate};  ///< Of the token that the body gets.
    std::stop_token token;  ///< A copy of the user's, only for ThreadSanitizer: see `destroy`.
    std::any context;
    std::shared_ptr<Host> host;  ///< For a permit with a time limit, which may outlive it.
    std::optional<std::stop_callback<OnStop>> on_stop;
  };

  static Watched* from(Task* task) noexcept { return static_cast<Watched*>(Removable::from(task)); }
  /// Throws `std::bad_alloc`.
  static Watched& make(LaneCore& lane, Task* task);
  Extras& add_extras();
  /// Runs user code: the context's destructor.
  void destroy() noexcept;
  /// For each owner of a granted permit. The last destroys it.
  void leave_permit() noexcept {
    if (owners.load() == 1 || owners.fetch_sub(1) == 1) {
      destroy();
    }
  }

  [[nodiscard]] const std::any* context() const noexcept {
    return extras != nullptr ? &extras->context : nullptr;
  }
  [[nodiscard]] bool has_token() const noexcept {
    return extras != nullptr && extras->source.stop_possible();
  }
  /// After this its stop token has no effect. It waits for a cancellation that is under way.
  void ignore_stop() const noexcept {
    if (extras != nullptr) {
      extras->on_stop.reset();
    }
  }
  /// When it times out, if it starts at `start`.
  [[nodiscard]] Nanos run_limit(Nanos start) const noexcept {
    return std::min(deadline, after(start, timeout));
  }
  [[nodiscard]] bool has_run_limit() const noexcept {
    return timeout != never || deadline != never;
  }

  // The small ones fill the end of `Removable`, so that all fit in two cache lines.
  Atomic<bool> cancelled;
  Atomic<std::uint8_t> owners{1};  ///< Two while its follow-up runs beside its body or its permit.
  bool is_permit = false;
  bool overran : 1 = false;         ///< Its time ran out after it had started.
  bool slots_returned : 1 = false;  ///< To a spare worker, when it overran.
  Reason reason = Reason::none;     ///< Why it was dropped.
  /// If its future is already ready, the phase before that.
  std::optional<std::uint8_t> announced;

  Task* task = nullptr;  ///< The user's task, or the permit's future if it has one.
  LaneCore* lane = nullptr;
  Extras* extras = nullptr;
  Worker* worker = nullptr;  ///< While it runs.
  Nanos start_by = never;
  Nanos timeout = never;
  Nanos deadline = never;  ///< Once its task runs, the timeout is part of it.
};

struct Unpublished {
  void operator()(Watched* watched) const noexcept { watched->destroy(); }
};
/// What an entry of the queue stands for.
inline Task* users_task(Task& entry) noexcept {
  const Watched* watched = Watched::from(&entry);
  return watched != nullptr ? watched->task : &entry;
}

/// Owns a `Watched` until it is published.
using WatchedOwner = std::unique_ptr<Watched, Unpublished>;

}  // namespace bulkhead::detail
