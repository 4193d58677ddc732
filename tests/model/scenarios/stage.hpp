#pragma once

#include "scenarios/scenario.hpp"

#include <bulkhead/bulkhead.hpp>

#include <array>
#include <memory>
#include <span>

namespace bulkhead::model {

inline constexpr auto for_ever = std::chrono::nanoseconds::max();

/// Lets the other threads finish what they can, both before and after `length` has passed.
inline void pass_time(std::chrono::nanoseconds length) {
  wait_until_idle();
  advance_clock(length.count());
  wait_until_idle();
}

/// A whole executor, used through its public interface, and a witness to each of its tasks.
class Stage {
  Options options_;  // First, because the executor is made from it.

 public:
  using Body = std::function<void()>;

  Stage(LaneOptions each, int lanes = 1, int shared_workers = 0)
      : options_{.partitions = lanes,
                 .each = std::move(each),
                 .shared_workers = shared_workers,
                 .on_error = [this](const Failure& failure) {
                   dropped += failure.reason != Reason::timed_out ? 1 : 0;
                 }} {}

  /// Ends the executor, and checks that each task had one outcome.
  ~Stage() {
    executor = nullptr;
    require_all_ended();
  }

  bool post(const Body& body = {}) { return count(lane.post(witnessed(body))); }
  bool post(const Body& body, const TaskOptions& options) {
    return count(lane.post(witnessed(body), options));
  }
  /// Waits for room for as long as it takes, and must get in.
  void post_patiently(const Site& site = Site()) {
    require(post({}, {.wait_for_room = for_ever}), "it gave up, or was refused", site);
  }
  bool post_to(std::size_t index, const Body& body = {}, const TaskOptions& options = {}) {
    return count(executor->lane(index).post(witnessed(body), options));
  }
  bool post_as(Key key, const Body& body = {}, const TaskOptions& options = {}) {
    return count(lane.post(key, witnessed(body), options));
  }
  bool defer(const Body& body) {
    const bool is_accepted = lane.defer(witnessed(body));
    accepted += is_accepted ? 1 : 0;
    return is_accepted;
  }

  void set_fair(bool is_fair) {
    Options changed = options_;
    changed.each.fair = is_fair;
    executor->reconfigure(changed);
  }

  /// If the task is dropped, abandoning its future tells `on_error`.
  Future<void> run(const Body& body, const TaskOptions& options) {
    return counted(lane.run(witnessed(body), options));
  }
  Future<void> run_in(std::size_t index, const Body& body, const TaskOptions& options) {
    return counted(executor->lane(index).run(witnessed(body), options));
  }

  /// Returns once a task has started that holds its slots until `release` is raised.
  void occupy(int weight = 1) {
    Signal started;
    post(
        [&] {
          started.raise();
          release.wait();
        },
        {.weight = weight});
    started.wait();
  }

  /// Also reads what each task wrote.
  void require_all_ended(const Site& site = Site()) const {
    int runs = 0;
    for (const Data& mark : std::span(marks_).first(used_)) {
      require(mark.read() <= 2, "a task ran twice", site);
      runs += mark.read() - 1;
    }
    require(runs + dropped == accepted, "a task has no outcome, or two", site);
  }

  /// Drains, then checks that no slot or place was leaked or freed twice.
  void require_as_new() {
    executor->drain();
    require_all_ended();
    require(lane.active() == 0 && lane.pending() == 0, "an idle lane counts a task");
    require(lane.keys().empty(), "an idle lane remembers a key");
    const int weight = options_.each.per_key.max_concurrency.value_or(lane.max_concurrency());
    const auto held = lane.try_acquire("a", {.weight = weight});
    require(held && !lane.try_acquire("a"), "an idle lane has the wrong number of slots");
  }

  int accepted = 0;
  int dropped = 0;
  Signal release;
  const Body hang = [this] { release.wait(); };
  std::unique_ptr<Executor> executor = std::make_unique<Executor>(options_);
  Lane lane = executor->lane(0);

 private:
  bool count(const Admission& admission) {
    accepted += admission ? 1 : 0;
    return static_cast<bool>(admission);
  }

  Future<void> counted(Future<void> future) {
    count(future.admission());
    return future;
  }

  Body witnessed(const Body& body) {
    Data& mark = marks_.at(used_++);
    mark.add();
    return [&mark, body] {
      mark.add();
      if (body) {
        body();
      }
    };
  }

  std::array<Data, 16> marks_;
  std::size_t used_ = 0;
};

/// Two tasks that end only if both run at once.
struct Meeting {
  Stage::Body party(int index) {
    return [this, index] {
      ++arrivals;
      arrived[index].raise();
      arrived[1 - index].wait();
    };
  }

  std::array<Signal, 2> arrived;
  int arrivals = 0;
};

}  // namespace bulkhead::model
