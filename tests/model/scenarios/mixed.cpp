// Whole executors: the checker picks the options, and the calls of two threads and their tasks.

#include "scenarios/stage.hpp"

namespace bulkhead::model {
namespace {

using namespace std::chrono_literals;

LaneOptions any_lane(int shared_workers) {
  const int slots = 1 + choose(2);
  const int workers = shared_workers > 0 ? choose(2) : slots;
  return {.max_concurrency = slots,
          .queue_capacity = choose(3),
          .spare_workers = workers > 0 && choose(4) == 3 ? 1 : 0,
          .workers = workers,
          .fair = choose(2) == 1};
}

class Mix {
 public:
  Mix() : Mix(choose(3)) {}

  void run() {
    {
      const Actor other([this] { make_calls(); });
      make_calls();
    }
    stage_.require_as_new();
  }

  void run_into_shutdown() {
    const Actor other([this] { make_calls(); });
    make_calls();
    const int way = choose(3);
    if (way == 0) {
      stage_.executor->shutdown();
    } else if (way == 1) {
      stage_.executor->dispose();
    } else {
      stage_.executor->shutdown(100us);
    }
  }

 private:
  explicit Mix(int shared_workers) : stage_(any_lane(shared_workers), 1, shared_workers) {}

  TaskOptions any_options() {
    TaskOptions options{.weight = choose(4) == 3 ? slots_ : 1};
    const auto sometimes = [](auto& field, auto value) {
      if (choose(4) == 3) {
        field = value;
      }
    };
    sometimes(options.stop, stop_.get_token());
    sometimes(options.max_wait, 20us);
    sometimes(options.timeout, 20us);
    sometimes(options.wait_for_room, for_ever);
    sometimes(options.delay, 20us);
    sometimes(options.strand, 1);
    return options;
  }

  Stage::Body any_body() {
    switch (choose(4)) {
      case 0:
        return {};
      case 1:
        return &yield;
      case 2:
        return [this] { stage_.post({}, any_options()); };
      default:
        return [this] { stop_.request_stop(); };
    }
  }

  void make_calls() {
    for (int call = 0; call < 3; ++call) {
      if (choose(3) < 2) {
        submit();
      } else {
        control();
      }
    }
  }

  void submit() {
    const TaskOptions options = any_options();
    switch (choose(7)) {
      case 0:
        stage_.post(any_body());
        return;
      case 1:
        stage_.post(any_body(), options);
        return;
      case 2:
        stage_.run(any_body(), options).wait();
        return;
      case 3:
        stage_.lane.acquire(options).on_done([](Future<Permit> future) {
          try {
            future.get().release();
          } catch (const Error&) {  // It was refused or dropped, which is an outcome too.
          }
        });
        return;
      case 4:
        stage_.post_as(choose(2) == 0 ? "a" : "b", any_body(), options);
        return;
      case 5:
        stage_.defer(any_body());
        return;
      default:
        if (const auto permit = stage_.lane.try_acquire(options)) {
          yield();
        }
    }
  }

  void control() {
    switch (choose(5)) {
      case 0:
        stop_.request_stop();
        return;
      case 1:
        stage_.executor->reset();
        return;
      case 2:
        stage_.lane.pause();
        stage_.lane.resume();
        return;
      case 3:
        stage_.set_fair(choose(2) == 1);
        return;
      default:
        stage_.lane.set_limits({.max_concurrency = 1});
        stage_.lane.set_limits({.max_concurrency = slots_});
    }
  }

  std::stop_source stop_;
  Stage stage_;
  int slots_ = stage_.lane.max_concurrency();
};

SCENARIO(any_calls_leave_a_lane_as_new) { Mix().run(); }

SCENARIO(any_calls_race_shutdown) { Mix().run_into_shutdown(); }

}  // namespace
}  // namespace bulkhead::model
