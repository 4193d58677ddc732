#include "dispatch/lane_workers.hpp"

#include "platform/extremes.hpp"

#include <cassert>
#include <utility>

namespace bulkhead::detail {
namespace {

// A task behind one that blocks in a burst waits for up to two of these. Looking twice as often
// would take a twentieth of a CPU.
constexpr Nanos burst_check_interval = 400 * microsecond;
// A burst outlasts a worker's wait for a busy CPU.
constexpr Nanos burst_length = 20 * millisecond;

// More than a request fans out to.
constexpr unsigned wakes_for_burst = 32;

}  // namespace

LaneWorkers::LaneWorkers(const LaneQueue& queue, std::size_t lane, int own, int spares,
                         SharedPool* shared, TimerThread& timers)
    : idle_(static_cast<std::size_t>(own + spares)),
      shared_(shared),
      queue_(queue),
      lane_(lane),
      own_(own),
      spares_(spares),
      watchdog_(timers, [this](Nanos time) { return watch_burst(time); }) {}

[[gnu::noinline]] void LaneWorkers::find_worker(Demand demand) noexcept {
  if (idle_.exceeds_threshold()) {
    if (demand == Demand::fresh) {
      idle_.note_submitter();
      if (IdleSet::wakes_in_a_row() >= wakes_for_burst && !keeps_submitter_waking_.load(relaxed)) {
        keeps_submitter_waking_.store(true, relaxed);
      }
    }
    if (!queue_.has_runnable() ||
        idle_.wake_one(is_single() || is_watched_.load()) != IdleSet::Outcome::none_will_look) {
      return;
    }
  }
  if (shared_ == nullptr || is_watched_.load()) {
    return;
  }
  if (!shared_->lanes().is_listed(lane_)) {
    // A submitter does not look for a runnable task, because that reads the takers' cache line.
    if ((demand == Demand::backlog && !queue_.has_runnable()) ||
        borrowed_.load() >= static_cast<int>(queue_.limits().slots)) {
      return;
    }
    shared_->lanes().list(lane_, demand);
  }
  shared_->wake_worker([&] {
    if (demand == Demand::fresh) {
      shared_->idle().note_submitter();
    }
    return queue_.has_runnable();
  });
}

void LaneWorkers::wake_all() noexcept {
  idle_.wake_all();
  standby_.notify();
}

bool LaneWorkers::try_borrow() noexcept {
  int count = borrowed_.load();
  do {
    // The progress comes first, so that these are the limits that made the task runnable.
    static_cast<void>(queue_.progress());
    if (count >= static_cast<int>(queue_.limits().slots)) {
      return false;
    }
  } while (!borrowed_.compare_exchange(count, count + 1));
  return true;
}

void LaneWorkers::end_borrow() noexcept {
  [[maybe_unused]] const int before = borrowed_.fetch_sub(1);
  assert(before > 0);
}

bool LaneWorkers::try_activate_spare() noexcept {
  if (spares_on_duty_.load() == spares_) {
    return false;
  }
  spares_on_duty_.fetch_add(1);
  standby_.notify();
  return true;
}

void LaneWorkers::deactivate_spare() noexcept {
  [[maybe_unused]] const int before = spares_on_duty_.fetch_sub(1);
  assert(before > 0);
}

void LaneWorkers::note_weight(int weight) noexcept { raise_to(heaviest_, weight); }

void LaneWorkers::wake_helper() noexcept {
  if (!has_poller() && !is_watched_.load()) {
    idle_.wake_one(false);
  }
}

void LaneWorkers::extend_burst(Nanos time) noexcept {
  burst_until_.store(time + burst_length, relaxed);
  if (!watchdog_.is_armed()) {
    watchdog_.arm(time);
  }
}

Nanos LaneWorkers::watch_burst(Nanos time) noexcept {
  const Progress progress = queue_.progress();
  const std::int64_t tasks =
      positions_ahead(progress.head, std::exchange(seen_head_, progress.head));
  const std::uint32_t activity = idle_.activity();
  // A worker that began or ended an idle spell has looked at the queue, and a searcher soon will.
  const bool has_looked =
      activity != std::exchange(seen_activity_, activity) || idle_.has_searcher();
  // Behind the gate, the head also moves when entries are only set aside.
  const bool is_flat_out = tasks * tiny_task >= burst_check_interval && !progress.gated;
  const bool may_strand = !has_looked && !is_flat_out && (heaviest() > 1 || queue_.has_runnable());
  if (is_in_burst(time) && !(is_watched_.load(relaxed) && may_strand)) {
    if (!is_watched_.load(relaxed)) {
      is_watched_.store(true);
      idle_.set_threshold(static_cast<std::uint32_t>(own_ - 1));
    }
    return (time / burst_check_interval + 1) *
           burst_check_interval;  // The same moments for every lane.
  }
  end_burst();
  idle_.set_threshold(0);
  is_watched_.store(false);
  wake(Demand::backlog);
  if (heaviest() > 1) {
    wake_helper();
  }
  return never;
}

}  // namespace bulkhead::detail
