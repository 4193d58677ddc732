#include "lane/frame.hpp"
#include "lane/serving.hpp"
#include "lane/timing.hpp"
#include "workers/idler.hpp"
#include "workers/loops.hpp"

#include <algorithm>
#include <utility>

namespace bulkhead::detail {
namespace {

class OwnWorker {
 public:
  OwnWorker(LaneCore& lane, Worker& worker, int cpus) noexcept
      : lane_(lane),
        worker_(worker),
        index_(worker.index),
        has_stand_in_(lane.spec.workers + lane.spec.spares > 1 || lane.spec.borrows),
        manners_(lane.spec.cpu, &lane.cpu_hint_skipped),
        idler_(lane.parker, has_stand_in_ ? most_spinners(cpus) : 0, lane.host.wakeups, manners_) {}

  void run() noexcept {
    const Frame frame(lane_.host, &lane_, &worker_);
    while (!stopping()) {
      if (!on_duty()) {
        stand_by();
      } else if (!work() && on_duty()) {
        idle();
      }
    }
  }

 private:
  static constexpr Nanos glance = microsecond;
  // Catching up costs the submitter a few microseconds between distant cores, and each look at its
  // lead one cache miss. These keep both to a few per cent.
  static constexpr std::size_t good_lead = 1024;
  static constexpr Nanos longest_hold = 20 * microsecond;
  static constexpr Nanos longest_step = 4 * microsecond;
  // Tasks that come further apart than this are no stream.
  static constexpr Nanos stream_gap = 250;
  // Callers that never queue build no lead, and staying off only keeps them waiting.
  static constexpr unsigned most_vain_holds = 4;
  static constexpr unsigned vain_hold_gap = 16;

  [[nodiscard]] bool stopping() const noexcept { return lane_.host.stopping.load(); }
  [[nodiscard]] bool on_duty() const noexcept {
    return index_ < lane_.spec.workers || index_ < lane_.threads_on_duty();
  }
  [[nodiscard]] bool sees_offer() const noexcept {
    return lane_.heaviest.load() > 1 && worker_.arena.sees_offer();
  }

  // Says whether to look for a task again at once.
  bool work() noexcept {
    Entry entry;
    bool contended = false;
    if (lane_.queue.progress().gated) {
      stop_searching();  // Taking may run permits' callbacks, after it has offered what is left.
    }
    if (!free_and_take(lane_, worker_, 0, entry, contended)) {
      return false;
    }
    stop_searching();
    awaited_ = entry.task->ops->destroy_result != nullptr;
    bool crowded = false;
    bool gives_way = false;
    const bool is_spare = index_ >= lane_.spec.workers;
    served_ = serve(lane_, worker_, entry, [&, is_spare](std::size_t /*count*/, Last last) {
      if (last == Last::leased) {
        return !is_spare || on_duty();
      }
      crowded = last == Last::contended && worker_.last_run_time < Patrol::flat_out_gap;
      gives_way = manners_.should_give_way(worker_.last_end);
      return !crowded && !gives_way && (!is_spare || on_duty());
    });
    idler_.served(served_);
    if (crowded) {
      step_back();
    } else if (gives_way && lane_.has_runnable()) {
      lane_.offer_work(FairShare::Line::backlog);
      manners_.give_way();
    }
    return crowded || gives_way;
  }

  void stop_searching() noexcept {
    const bool patrolled = lane_.patrol.is_trusted(idler_.found_at());
    if (!idler_.stop_searching(patrolled)) {
      return;
    }
    if (patrolled) {
      lane_.patrol.keep_going();
    } else if (sees_offer() && !lane_.scouting.load()) {
      lane_.parker.notify();
    }
  }

  template <class Ready>
  bool sleep(Nanos start, Nanos until, Ready ready) noexcept {
    const int group = lane_.patrol.is_trusted(start) ? lane_.threads_on_duty() : 0;
    return idler_.sleep(start, group, until, [&] {
      if (lane_.parker.look().patrolled != 0) {
        lane_.patrol.keep_going();
      }
      return stopping() || ready();
    });
  }

  void stop_searching_and_pass_on() noexcept {
    stop_searching();
    lane_.offer_work(FairShare::Line::backlog);
  }

  // Sees whether the others get through the queue at full speed without this worker.
  void step_back() noexcept {
    const std::uint64_t head = lane_.queue.progress().head;
    const Nanos start = now();
    const Nanos time = busy_wait(start, glance);
    if (Patrol::is_flat_out(positions_ahead(lane_.queue.progress().head, head), time - start)) {
      lane_.patrol.trust(time);
      sleep(time, never, [this] { return lane_.parker.look().patrolled == 0; });
    }
  }

  // A worker that treads on a submitter's heels takes away the cache lines that it is about to
  // write, and slows it several times over. So after catching up with a stream, a worker stays
  // off until the stream pauses or has a good lead. Returns the time.
  Nanos let_stream_ahead(Nanos start) noexcept {
    if (std::exchange(served_, 0) < 2) {
      return start;
    }
    if (awaited_) {  // Its sender needs results to go on, so a long lead will never come.
      return idler_.pause(start, longest_step);
    }
    if (++vain_holds_ > most_vain_holds && vain_holds_ % vain_hold_gap != 0) {
      return start;
    }
    const std::size_t enough = std::min<std::size_t>(good_lead, lane_.queue.terms().places / 4);
    const std::uint64_t head = lane_.queue.progress().head;
    Nanos time = start;
    Nanos step = glance / 2;
    for (std::size_t length = 0; length < enough && time < start + longest_hold;
         step = std::min(2 * step, longest_step)) {
      time = idler_.pause(time, step);
      const std::size_t before = std::exchange(length, lane_.queue.ring().rough_length(head));
      if (static_cast<Nanos>(length - before) * stream_gap < step) {
        break;
      }
      vain_holds_ = length > lane_.queue.terms().slots ? 0 : vain_holds_;
    }
    return time;
  }

  void idle() noexcept {
    manners_.note_idle();
    const Nanos start = now();
    if (sees_offer()) {
      help(start);
      return;
    }
    if (has_stand_in_ && served_ != 0) {
      lane_.patrol.note_batch(served_, idler_.found_at(), start);
    }
    if (idler_.start_spinning() && idler_.spin(let_stream_ahead(start), [this] {
          return lane_.has_runnable() || sees_offer();
        })) {
      return;
    }
    served_ = 0;
    park(start);
  }

  void park(Nanos start) noexcept {
    const bool slept = sleep(start, never, [this] {
      if (lane_.has_runnable() || (sees_offer() && !lane_.scouting.load())) {
        return true;
      }
      lane_.counters.parks.fetch_add(1, relaxed);
      return false;
    });
    if (slept) {
      lane_.counters.wakeups.fetch_add(1, relaxed);
      review_sampling(lane_, worker_, idler_.found_at());
    }
  }

  // Joins a weighted task that has lasted. Until one has, a single worker waits to see.
  void help(Nanos time) noexcept {
    if (worker_.arena.take_seat(time)) {
      stop_searching_and_pass_on();
      worker_.arena.help();
    } else if (lane_.scouting.exchange(true)) {
      park(time);
    } else {
      sleep(time, time + Arena::help_after, [this] { return lane_.has_runnable(); });
      lane_.scouting.store(false);
    }
  }

  void stand_by() noexcept {
    stop_searching_and_pass_on();
    ThreadContext::trim_caches();
    lane_.standby.wait(never, [this] { return on_duty() || stopping(); });
  }

  LaneCore& lane_;
  Worker& worker_;
  int index_;
  bool has_stand_in_;  // Another thread may serve its lane.
  Manners manners_;
  Idler idler_;
  unsigned vain_holds_ = 0;  // Since one last let a queue build up.
  std::size_t served_ = 0;   // Since it last had to wait.
  bool awaited_ = false;     // The first of those had a future.
};

}  // namespace

void run_own_worker(LaneCore& lane, Worker& worker, int cpus) noexcept {
  OwnWorker(lane, worker, cpus).run();
}

}  // namespace bulkhead::detail
