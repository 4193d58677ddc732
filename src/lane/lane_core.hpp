#pragma once

#include "lane/host.hpp"
#include "lane/ledger.hpp"
#include "lane/patrol.hpp"
#include "metrics/arrivals.hpp"
#include "metrics/counters.hpp"
#include "metrics/hot_keys.hpp"
#include "metrics/sampler.hpp"
#include "queue/backlog.hpp"
#include "queue/lane_queue.hpp"
#include "results/error_sink.hpp"
#include "time/timekeeper.hpp"
#include "waiting/parker.hpp"
#include "waiting/waiting_room.hpp"

#include <bulkhead/outcome.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace bulkhead::detail {

class Stall;
struct Watched;

/// A lane's options, checked and with the defaults filled in.
struct LaneSpec {
  const std::string* name = nullptr;  ///< Lives as long as the process.
  std::size_t index = 0;
  Nanos max_wait = never;
  int most_slots = 1;
  int most_places = 0;
  int workers = 0;
  int spares = 0;
  bool borrows = false;
  CpuClass cpu = CpuClass::normal;
};

/// Where an own worker leaves its running task's time limit, for the lane's alarm to file when it
/// next rings. Whoever empties it decides: a task that ends first has needed no timer and no lock.
struct alignas(cache_line) Tray {
  Atomic<Watched*> running;
};

/// The parts of one lane. The files beside this one are the steps of a task's way through them.
/// They are grouped by who writes them, so that a plain task's two sides share no written line.
class LaneCore final : public Timekeeper::Alarm {
 public:
  LaneCore(Host& owner, const LaneSpec& settings, Terms terms,
           std::shared_ptr<ErrorHandler> handler);

  /// After anything that may have made a task runnable: sees that a thread will look at it.
  [[gnu::always_inline]] void offer_work(FairShare::Line line) noexcept {
    const Parker::State idle = parker.look();
    if (!idle.covered() && (idle.sleeping != 0 || spec.borrows)) {
      find_worker(idle, line);
    }
  }

  [[nodiscard]] bool has_runnable() const noexcept {
    return queue.has_runnable() || backlog.has_ready();
  }

  /// For a shared worker, whose lane is seldom in its cache: overlaps the misses of a turn.
  [[gnu::always_inline]] void prefetch() const noexcept {
    __builtin_prefetch(&spec);
    queue.prefetch();
    __builtin_prefetch(&borrowed, 1);  // And the end of the ledger.
    __builtin_prefetch(&parker);
    __builtin_prefetch(&room);
  }

  /// After a change to the ledger.
  void tell_drainers() noexcept {
    if (drainers.load() != 0) [[unlikely]] {
      host.quiet_parker.notify_all();
    }
  }

  [[nodiscard]] Admission verdict(Reason reason) const noexcept {
    const Terms terms = queue.terms();
    return {spec.name, reason,
            static_cast<int>(reason == Reason::queue_full ? terms.places : terms.slots)};
  }

  [[nodiscard]] bool is_full() noexcept {
    Place place{};
    return queue.find_place(place, 1, true, [] { return false; }) == Reason::queue_full;
  }

  /// Its own workers, and the spares that stand in just now.
  [[nodiscard]] int threads_on_duty() const noexcept {
    return spec.workers + spares_on_duty.load();
  }

  struct Occupancy {
    LaneQueue::Reading queue;
    std::uint64_t ended;
    std::uint64_t active;
    std::int64_t slots;
  };
  /// Exact at rest, and within the lane's limits under load.
  [[nodiscard]] Occupancy occupancy() const noexcept;
  /// Updates its sampler, and gives the shift that suits its rate.
  unsigned shift_for_rate(Nanos time) noexcept {
    return sampler.update(
        time, [this] { return queue.progress().released - counters.surplus.load(relaxed); });
  }

  /// Call it just before slots are freed, which is when the lane is at its fullest.
  [[gnu::always_inline]] void note_peaks() noexcept {
    if (queue.may_hold_more_than(counters.peak_active.current())) {
      measure_peaks();
    }
  }

  // Seldom written.
  alignas(cache_line) Host& host;
  const LaneSpec spec;
  const bool watches_all;             ///< None of its tasks is plain.
  Atomic<std::uint8_t> sample_shift;  ///< Set by workers, obeyed by submitters.
  Atomic<int> heaviest{1};            ///< Of all the tasks that it has been given.
  Atomic<int> drainers;
  Atomic<int> spares_on_duty;  ///< Written under the lock.
  std::vector<Tray> trays;     ///< For each own worker and spare.

  LaneQueue queue;
  alignas(cache_line) Ledger ledger;
  Atomic<Nanos> borrowed;  ///< From shared workers.
  LaneSampler sampler;
  alignas(2 * cache_line) Parker parker;
  Atomic<bool> scouting;  ///< A worker is about to look for weighted tasks to help.
  Patrol patrol{host.timekeeper, *this};
  alignas(cache_line) WaitingRoom room;
  Parker standby;  ///< Where spare workers wait.

  // Under the lock.
  alignas(cache_line) Backlog backlog{queue};
  Mutex mutex;
  TaskList stoppable;  ///< Running tasks that have a stop token.
  Stall* stalls = nullptr;
  TimerWheel timers;

  ErrorSink::Owner sink;
  Atomic<bool> cpu_hint_skipped;
  Counters counters;
  HotKeys hot_keys;
  Arrivals arrivals{queue.ring()};

 private:
  void measure_peaks() noexcept;
  void find_worker(Parker::State idle, FairShare::Line line) noexcept;
  void empty_trays() noexcept;
  Nanos ring(Nanos time) noexcept override;
};

using Lanes = std::span<const std::unique_ptr<LaneCore>>;

}  // namespace bulkhead::detail
