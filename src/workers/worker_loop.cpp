#include "workers/worker_loop.hpp"

#include "lane/current_task.hpp"
#include "lane/run.hpp"
#include "memory/thread_context.hpp"
#include "waiting/spin_policy.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace bulkhead::detail {
namespace {

// The CPU time that parking and being woken cost a worker and its waker together.
constexpr Nanos cost_of_parking = 6 * microsecond;
// So many tiny tasks in one batch show a burst, if they came this close together. Without the
// second test, the slices that a worker loses by yielding would build the batches that keep it
// yielding.
constexpr std::size_t tasks_for_burst = 64;
constexpr Nanos burst_gap = 10 * microsecond;

class WorkerLoop {
 public:
  WorkerLoop(Runtime& runtime, Lanes lanes, Worker& worker, SchedulerHints hints) noexcept
      : runtime_(runtime),
        lanes_(lanes),
        worker_(worker),
        home_(worker.home()),
        index_(static_cast<std::size_t>(worker.index())),
        idle_(home_ != nullptr ? home_->workers().idle() : runtime.shared_pool().idle()),
        hints_(hints) {}

  void run() noexcept {
    const CurrentTask scope(runtime_, home_, &worker_);
    while (!runtime_.stops_threads()) {
      if (!is_on_duty()) {
        stand_by();
      } else if (!(worker_.is_shared() ? take_shared_turn() : run_own_tasks()) && is_on_duty()) {
        wait_for_work();
      }
    }
  }

 private:
  // Working. These two say whether to look for work again at once.

  bool run_own_tasks() noexcept {
    LaneWorkers& workers = home_->workers();
    if (sees_offer()) {
      workers
          .wake_helper();  // This worker may have been woken to help, and may find a task instead.
    }
    const bool is_spare = worker_.index() >= home_->spec().workers;
    bool is_crowded = false;
    served_ = run_tasks(*home_, worker_, [&, is_spare](std::size_t /*count*/, bool contended) {
      hints_.note_task(worker_.last_end());
      is_crowded = contended && has_tiny_tasks();
      return !is_crowded && (!is_spare || is_on_duty());
    });
    if (is_crowded) {
      step_back();
    }
    return is_crowded;
  }

  bool take_shared_turn() noexcept {
    SharedPool& pool = runtime_.shared_pool();
    const auto turn = pool.lanes().begin_turn();
    if (!turn) {
      return false;
    }
    LaneState& lane = *lanes_[turn->lane];
    lane.queue().prefetch();
    pool.wake_worker([&] { return !pool.lanes().empty(); });
    const Nanos start = time_;
    if (lane.workers().try_borrow()) {
      const CurrentTask scope(runtime_, &lane, &worker_);
      worker_.activity().set_lane(turn->lane);
      run_tasks(lane, worker_, [&](std::size_t count, bool /*contended*/) {
        return turn_goes_on(lane, turn->demand, count, start);
      });
      lane.workers().end_borrow();
    }
    time_ = now();
    pool.lanes().end_turn(*turn, time_ - start);
    lane.metrics().borrowed(time_ - start);
    lane.workers().wake(Demand::backlog);
    worker_.review_sampling(lane, time_);
    hints_.note_shared_turn(time_);
    return true;
  }

  bool turn_goes_on(LaneState& lane, Demand demand, std::size_t count, Nanos start) noexcept {
    // Reading the clock costs as much as a tiny task. A turn that runs over is paid for in full.
    constexpr std::size_t most_between_reads = 32;
    const bool is_awaited = runtime_.shared_pool().lanes().has_fresh_lane();
    if (is_awaited && demand == Demand::backlog) {
      return false;
    }
    const bool reads_clock = is_awaited || count % most_between_reads == 0 ||
                             (count < most_between_reads && std::has_single_bit(count));
    return !reads_clock || (lane.queue().has_entry() && now() - start < FairShare::turn_length);
  }

  // Waiting.

  void wait_for_work() noexcept {
    const Nanos start = time_ = now();
    const bool is_in_burst = home_ != nullptr && review_burst(start);
    const bool shares_tiny_tasks = worker_.is_shared() && has_tiny_tasks();
    hints_.note_idle(start, is_in_burst || shares_tiny_tasks);
    if (shares_tiny_tasks) {
      yield_cpu();  // Lets the submitter get ahead, or each of its tasks would cost a wake-up.
      if (has_work()) {
        time_ = now();
        return;
      }
    }
    if (sees_offer()) {
      help(start);
    } else if (!(is_in_burst ? follow_burst() : spin())) {
      park(start, never);
    }
  }

  // False if it should park. It is then still searching, if others could see it search.
  bool spin() noexcept {
    const int cpu = current_cpu();
    if (!spin_policy_.pays() || cpu == idle_.submitter_cpu() ||
        !runtime_.spin_permits().try_acquire(cpu)) {
      return false;
    }
    const bool has_stand_in = home_ == nullptr || !home_->workers().is_single();
    if (has_stand_in) {
      idle_.begin_search(index_, time_, true);
    }
    const bool found = spin_policy_.spin(time_, never, [this] { return has_work(); });
    runtime_.spin_permits().release(cpu);
    if (found && has_stand_in) {
      idle_.leave(index_, true);
    }
    return found;
  }

  void park(Nanos start, Nanos until) noexcept {
    ThreadContext::trim_caches();
    bool has_slept = false;
    const Nanos signalled_after = idle_.park(index_, time_, until, [&] {
      // In a burst, work is left to a worker that is up, for which the watchdog answers.
      if (runtime_.stops_threads() || (idle_.exceeds_threshold() && has_work())) {
        return true;
      }
      has_slept = true;
      if (home_ != nullptr) {
        home_->metrics().parked();
      }
      return false;
    });
    idle_.leave(index_, true);
    if (signalled_after != never) {
      spin_policy_.note_sleep(time_ - start + signalled_after);
    }
    time_ = now();
    hints_.note_busy(time_);
    if (home_ != nullptr && has_slept) {
      home_->metrics().woken();
      worker_.review_sampling(*home_, time_);
    }
  }

  void stand_by() noexcept {
    home_->workers().wake(Demand::backlog);  // It may have been woken for a task.
    ThreadContext::trim_caches();
    home_->workers().standby().wait(never,
                                    [this] { return is_on_duty() || runtime_.stops_threads(); });
  }

  // Joins a weighted task that has lasted. Until one has, a single worker polls.
  void help(Nanos time) noexcept {
    LaneWorkers& workers = home_->workers();
    if (worker_.arena().take_seat(time)) {
      workers.wake(Demand::backlog);
      if (sees_offer()) {
        workers.wake_helper();
      }
      worker_.arena().help();
    } else if (workers.try_begin_polling()) {
      park(time, time + Arena::help_after);
      workers.end_polling();
    } else {
      park(time, never);
    }
  }

  // Bursts of tiny tasks.

  // Says whether the lane is in one, after the batch that this worker has just run.
  bool review_burst(Nanos time) noexcept {
    LaneWorkers& workers = home_->workers();
    const Nanos cycle = time - std::exchange(last_idle_, time);
    const bool was_flooded =
        served_ >= tasks_for_burst && cycle <= static_cast<Nanos>(served_) * burst_gap;
    if ((workers.has_kept_submitter_waking() || was_flooded) && has_tiny_tasks()) {
      workers.extend_burst(time);
    }
    return workers.is_in_burst(time);
  }

  // Waits for more of a burst. It may share a CPU with its submitter, so it yields. False if it
  // should park.
  bool follow_burst() noexcept {
    constexpr Nanos longest_spin = 50 * microsecond;
    // A yield that takes longer than this has run another thread, whose time is not wasted.
    constexpr Nanos empty_yield = 1500;
    if (home_->spec().cpu == CpuClass::background) {
      return false;  // A yield in `SCHED_IDLE` gives the CPU away for as long as others want it.
    }
    idle_.begin_search(index_, time_, false);
    hold_off();
    bool found = has_work();
    for (Nanos budget = longest_spin; !found && budget > 0; found = has_work()) {
      yield_cpu();
      const Nanos before = std::exchange(time_, now());
      budget -= std::min(time_ - before, empty_yield);
    }
    idle_.leave(index_, false);
    return found;
  }

  // A worker that keeps right behind a submitter takes away the cache lines that it is about to
  // write, and slows it several times over. So it stays off until the burst pauses or is well
  // ahead.
  void hold_off() noexcept {
    constexpr Nanos longest_hold = 20 * microsecond;
    constexpr Nanos longest_step = 4 * microsecond;
    constexpr std::size_t good_lead = 1024;
    const LaneQueue& queue = home_->queue();
    const std::size_t enough = std::min<std::size_t>(good_lead, queue.limits().places / 4);
    const std::uint64_t head = queue.progress().head;
    const Nanos until = time_ + (served_ > 1 ? longest_hold : 0);
    Nanos step = microsecond / 2;
    for (std::size_t length = 0; length < enough && time_ < until;
         step = std::min(2 * step, longest_step)) {
      time_ = busy_wait(time_, step);
      const std::size_t before = std::exchange(length, queue.ring().rough_length(head));
      if (static_cast<Nanos>(length - before) * LaneWorkers::tiny_task < step) {
        break;
      }
    }
  }

  // Two workers have got in each other's way. If the others get through the queue at full speed
  // without this one, the lane is in a burst and this one parks.
  void step_back() noexcept {
    const std::uint64_t head = home_->queue().progress().head;
    const Nanos start = now();
    time_ = busy_wait(start, microsecond);
    const std::int64_t tasks = positions_ahead(home_->queue().progress().head, head);
    if (tasks * LaneWorkers::tiny_task >= time_ - start) {
      home_->workers().extend_burst(time_);
      hints_.note_idle(time_, true);
      park(time_, never);
    }
  }

  // Questions.

  [[nodiscard]] bool has_work() const noexcept {
    if (home_ == nullptr) {
      return !runtime_.shared_pool().lanes().empty();
    }
    return home_->queue().has_runnable() || (sees_offer() && !home_->workers().has_poller());
  }
  [[nodiscard]] bool is_on_duty() const noexcept {
    return home_ == nullptr || home_->workers().is_on_duty(worker_.index());
  }
  [[nodiscard]] bool sees_offer() const noexcept {
    return home_ != nullptr && home_->workers().heaviest() > 1 && worker_.arena().sees_offer();
  }
  [[nodiscard]] bool has_tiny_tasks() const noexcept {
    // A timed task also pays for reading the clock, often with a cold cache.
    return worker_.last_run_time() < 3 * LaneWorkers::tiny_task;
  }

  Runtime& runtime_;
  Lanes lanes_;
  Worker& worker_;
  LaneState* home_;  // Null for a shared worker.
  std::size_t index_;
  IdleSet& idle_;
  SchedulerHints hints_;
  SpinPolicy spin_policy_{cost_of_parking};
  Nanos time_ = now();      // Its last reading of the clock.
  std::size_t served_ = 0;  // Tasks in its last batch.
  Nanos last_idle_ = 0;     // When it last ran out of tasks.
};

}  // namespace

void run_worker(Runtime& runtime, Lanes lanes, Worker& worker, SchedulerHints hints) noexcept {
  WorkerLoop(runtime, lanes, worker, hints).run();
}

}  // namespace bulkhead::detail
