#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/permit.hpp>
#include <bulkhead/stats.hpp>
#include <bulkhead/submitter.hpp>
#include <bulkhead/task_options.hpp>

#include <chrono>
#include <coroutine>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead {

/// New limits for a lane. An unset field stays as it is.
struct Limits {
  std::optional<int> max_concurrency{};
  std::optional<int> queue_capacity{};
};

/// A copyable handle to one lane. Every call is thread-safe. A handle may outlive its executor,
/// and then refuses as `closed`. `Submitter` has the submitting calls.
class BULKHEAD_API Lane : public Submitter {
 public:
  friend bool operator==(const Lane& one, const Lane& other) noexcept { return one.is(other); }

  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] std::size_t index() const noexcept;
  [[nodiscard]] int max_concurrency() const noexcept;
  [[nodiscard]] int queue_capacity() const noexcept;

  /// Tasks and permits that hold slots, whether or not a worker has started them.
  [[nodiscard]] std::size_t active() const noexcept;
  /// Tasks and permits that wait for slots.
  [[nodiscard]] std::size_t pending() const noexcept;
  /// At rest, true exactly when the next task of weight 1 would get `queue_full`.
  [[nodiscard]] bool is_full() const noexcept;

  /// Waits until the lane has no task, callback, permit or outstanding Asio work. What they wrote
  /// is then visible. Throws `would_deadlock` from one of the executor's own tasks or callbacks.
  void drain() const;

  /// Takes free slots now. Empty for any refusal. It never overtakes a task that waits.
  [[nodiscard]] std::optional<Permit> try_acquire(const TaskOptions& options = {}) const;
  [[nodiscard]] std::optional<Permit> try_acquire(Key key, const TaskOptions& options = {}) const;
  /// Queues for slots, in order with the lane's tasks. It needs no worker.
  Future<Permit> acquire(const TaskOptions& options = {}) const;
  Future<Permit> acquire(Key key, const TaskOptions& options = {}) const;

  /// Continues work that was already admitted. `fn` takes a slot in its turn, but overload, time,
  /// `close`, `reset` and `dispose` never refuse or drop it, so only the caller bounds how many
  /// there are. Beyond the lane's bounds it takes the lane's lock. False, with `fn` intact, only
  /// once the executor has ended, or if `fn` is empty.
  template <class F>
  bool defer(F&& fn) const {
    return static_cast<bool>(
        post_as<true>(start(nullptr, {}, Mode::continuation), std::forward<F>(fn)));
  }

  class Schedule;
  /// `co_await lane.schedule()` moves the coroutine to this lane, through `defer`. It holds a slot
  /// until it next suspends. Once the executor has ended, it stays on its thread and the `co_await`
  /// throws an `Error` with the reason `closed`.
  [[nodiscard]] Schedule schedule() const noexcept;

  /// Changes the limits at once. Active tasks keep their slots and pending ones their places, but
  /// one that is now too heavy ever to run is dropped as `bad_weight`. A value that is out of range
  /// or above its ceiling throws `std::invalid_argument` and changes nothing.
  void set_limits(const Limits& limits) const;

  /// Gives out no more slots until `resume`. Active tasks go on, and the queue still fills.
  /// `drain` waits for a paused queue; `shutdown` resumes it.
  void pause() const;
  void resume() const;

  /// Refuses new tasks as `closed` until `open`. What was accepted still runs.
  void close() const;
  void open() const;

  /// The heaviest keys of the last minute or so, refused work included, heaviest first.
  [[nodiscard]] std::vector<HotKey> hot_keys() const;

  /// For a fair lane, the 16 keys that hold the most slots, and then the most places. It takes the
  /// lane's lock.
  [[nodiscard]] std::vector<KeyStats> keys() const;

  /// When there will be room, going by the recent drain rate. Zero if there is room now. If the
  /// lane has stopped draining, how long it has been stuck, at most a minute. It covers
  /// `overloaded`, and the latest refusal as `key_full` or `over_budget`, so ask just after one.
  [[nodiscard]] std::chrono::nanoseconds retry_after() const noexcept;

 private:
  friend struct detail::Access;

  explicit Lane(detail::LaneState& lane) noexcept;
  [[nodiscard]] bool is(const Lane& other) const noexcept { return lane_ == other.lane_; }
};

/// The awaitable of `Lane::schedule`.
class Lane::Schedule {
 public:
  explicit Schedule(const Lane& lane) noexcept : lane_(lane) {}

  [[nodiscard]] static bool await_ready() noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> coroutine) {
    if (lane_.defer([coroutine] { coroutine.resume(); })) {
      return true;  // The coroutine may have destroyed this awaiter by now.
    }
    is_refused_ = true;
    return false;
  }
  void await_resume() const {
    if (is_refused_) {
      throw Error(Admission(&lane_.name(), Reason::closed));
    }
  }

 private:
  Lane lane_;
  bool is_refused_ = false;
};

inline Lane::Schedule Lane::schedule() const noexcept { return Schedule(*this); }

namespace this_task {
/// The lane whose task or callback the calling thread is running, if any.
BULKHEAD_API std::optional<Lane> lane() noexcept;
}  // namespace this_task

}  // namespace bulkhead
