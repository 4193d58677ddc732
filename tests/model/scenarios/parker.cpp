// The parker alone. A lost wake-up leaves every thread asleep, which the checker reports.

#include "waiting/parker.hpp"
#include "scenarios/scenario.hpp"

#include <array>

namespace bulkhead::model {
namespace {

// Two workers, and two jobs that each block the worker that takes them.
class Pool {
 public:
  explicit Pool(bool may_patrol) : may_patrol_(may_patrol) {}
  ~Pool() {
    stopping_.store(true);
    parker_.notify_all();
  }

  void add_job() {
    jobs_.fetch_add(1);
    parker_.notify();
  }
  void wait_for_start(int job) const { started_[job].wait(); }
  void release() { released_.raise(); }

 private:
  static constexpr unsigned workers = 2;

  [[nodiscard]] bool wants_patrol() const { return may_patrol_ && choose(2) == 0; }

  bool take_job() {
    for (int jobs = jobs_.load(); jobs > 0;) {
      if (jobs_.compare_exchange(jobs, jobs - 1)) {
        return true;
      }
    }
    return false;
  }

  void work() {
    bool searching = false;
    while (!stopping_.load()) {
      if (take_job()) {
        if (std::exchange(searching, false)) {
          parker_.stop_searching(wants_patrol());
        }
        if (jobs_.load() > 0) {
          parker_.notify();
        }
        started_[taken_++].raise();
        released_.wait();
      } else if (!searching && choose(2) == 1 && parker_.start_searching(1)) {
        searching = true;
      } else {
        parker_.sleep(searching, wants_patrol() ? workers : 0, detail::never,
                      [this] { return jobs_.load() > 0 || stopping_.load(); });
        searching = true;
      }
    }
  }

  bool may_patrol_;
  detail::Parker parker_;
  detail::Atomic<int> jobs_;
  detail::Atomic<bool> stopping_;
  int taken_ = 0;
  std::array<Signal, 2> started_;
  Signal released_;
  Actor first_{[this] { work(); }};
  Actor second_{[this] { work(); }};
};

SCENARIO(parker_loses_no_wake_up) {
  Pool pool(false);
  const Actor other([&] { pool.add_job(); });
  pool.add_job();
  pool.wait_for_start(1);
  pool.release();
}

// The patrol is needed only behind a job that blocks. With every worker asleep, it hides nothing.
SCENARIO(a_patrol_needs_a_worker_that_is_up) {
  Pool pool(true);
  yield();
  pool.add_job();
  pool.wait_for_start(0);
  pool.release();
}

// A waker may mark its wake-up long after the sleeper has got up, worked and lain down again.
SCENARIO(parker_ignores_a_late_mark) {
  Pool pool(false);
  pool.release();
  for (const int job : {0, 1}) {
    yield();
    pool.add_job();
    pool.wait_for_start(job);
  }
}

SCENARIO(parker_outlasts_a_frozen_waker) {
  Pool pool(false);
  const Actor frozen([&] {
    freeze_within(8);
    pool.add_job();
  });
  yield();
  pool.add_job();
  pool.wait_for_start(0);
  thaw();
  pool.wait_for_start(1);
  pool.release();
}

}  // namespace
}  // namespace bulkhead::model
