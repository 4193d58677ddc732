// SHUTDOWN. It has three steps, and several threads may be in the first two at once.
//
// 1. Close the doors. Each lane's terms say "ending", and its ring is interrupted, so a submitter
//    from outside has either published by now or will be refused. No flag is checked after
//    publishing, so a frozen submitter holds up nothing and a refused task was never in the queue.
// 2. Finish the work. Only a task or callback that is not yet settled can still submit, so once
//    all lanes are quiet at one moment they stay so. Permits are not waited for: when only they
//    are left, what does not fit beside them is dropped, and its callbacks may submit more.
// 3. Stop and join the threads.
//
// A task cannot wait for itself, so an executor that is destroyed by one of its own leaves steps
// 2 and 3 to its notifier thread.

#include "executor/core.hpp"
#include "executor/quiet.hpp"
#include "lane/frame.hpp"
#include "lane/section.hpp"
#include "memory/thread_context.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <stop_token>
#include <utility>

namespace bulkhead::detail {
namespace {

// Made before any task is dropped, so that all lanes are dealt with before any callback runs.
class Aftermaths {
 public:
  explicit Aftermaths(Lanes lanes) {
    for (const auto& lane : lanes) {
      each_.emplace_back(*lane);
    }
  }
  Aftermaths(const Aftermaths&) = delete;
  Aftermaths& operator=(const Aftermaths&) = delete;
  ~Aftermaths() { std::ranges::for_each(each_, &Aftermath::finish_awaited); }

  Aftermath& of(const LaneCore& lane) noexcept { return each_[lane.spec.index]; }

 private:
  std::deque<Aftermath> each_;
};

void close_door(LaneCore& lane, Section& section, bool to_follow_ups) noexcept {
  Terms terms = lane.queue.terms();
  if (terms.sealed == 0 && (to_follow_ups || terms.ending == 0)) {
    terms.ending = 1;
    terms.sealed = to_follow_ups ? 1 : 0;
    terms.paused = 0;
    section.set_terms(terms);
  }
}

// Only one lane's, because what it drops may set tasks going that release other permits.
std::size_t drop_blocked_by_permits(Lanes lanes) noexcept {
  for (const auto& lane : lanes) {
    if (const std::int64_t held = lane->ledger.held_by_permits(); held > 0) {
      Aftermath aftermath(*lane);
      Section section(aftermath);
      section.pull_all();
      const std::size_t dropped =
          section.drop_heavier_than(lane->queue.terms().open_slots() - held, Reason::closed);
      if (dropped > 0) {
        return dropped;
      }
      if (!lane->room.empty()) {
        close_door(*lane, section, true);
        break;
      }
    }
  }
  return 0;
}

// If every worker is idle or waits on the executor itself, a number that changes with any progress.
std::optional<std::uint64_t> standstill(const Core& core) noexcept {
  for (const Worker& worker : core.crew.workers()) {
    if (worker.running_since.load(relaxed) != Worker::idle && !worker.waiting.load(relaxed)) {
      return std::nullopt;
    }
  }
  std::uint64_t progress = 0;
  for (const auto& lane : core.lanes) {
    progress += lane->queue.accepted_weight() + lane->queue.progress().released;
  }
  return progress;
}

bool has_running_task(const LaneCore& lane) noexcept {
  return lane.occupancy().slots > lane.ledger.held_by_permits() ||
         lane.counters.overrunning.load() > 0;
}

void ask_to_stop(LaneCore& lane) {
  std::vector<std::stop_source> sources;
  {
    const std::lock_guard lock(lane.mutex);
    for (Task* task = lane.stoppable.front(); task != nullptr; task = task->next) {
      sources.push_back(Watched::from(task)->extras->source);
    }
  }
  const Frame frame(lane.host, &lane, nullptr);
  for (std::stop_source& source : sources) {
    source.request_stop();
  }
}

}  // namespace

std::size_t Core::reset() {
  Aftermaths aftermaths(lanes);
  std::size_t dropped = 0;
  for (const auto& lane : lanes) {
    dropped += Section(aftermaths.of(*lane)).drop_pending(Reason::reset);
  }
  stats_reader_.restart(lanes, crew.workers(), bad_routes.load(relaxed));
  return dropped;
}

void Core::close_doors(bool to_follow_ups) noexcept {
  for (const auto& lane : lanes) {
    Aftermath aftermath(*lane);
    Section section(aftermath);
    close_door(*lane, section, to_follow_ups);
  }
}

bool Core::finish_work(Nanos until, bool on_notifier, std::size_t& dropped) noexcept {
  // Tasks that wait for the permits keep their lanes from ever being quiet. A standstill shows
  // them, once it has lasted longer than a thread takes to wake. After that it is expected.
  Nanos look_every = 100 * millisecond;
  std::optional<std::uint64_t> earlier;
  for (;;) {
    if (wait_until_quiet(lanes, Quiet::stalled, std::min(until, now() + look_every), on_notifier)) {
      if (wait_until_quiet(lanes, Quiet::settled, 0)) {
        close_doors(true);
        return true;
      }
      dropped += drop_blocked_by_permits(lanes);
    } else if (now() >= until) {
      return false;
    } else if (const auto latest = standstill(*this);
               std::exchange(earlier, latest) == latest && latest) {
      const std::size_t count = drop_blocked_by_permits(lanes);
      look_every = count > 0 ? millisecond : look_every;
      dropped += count;
    }
  }
}

std::size_t Core::drop_unstarted(std::vector<bool>* running) {
  Aftermaths aftermaths(lanes);
  std::size_t dropped = 0;
  for (const auto& lane : lanes) {
    Section section(aftermaths.of(*lane));
    close_door(*lane, section, true);
    dropped += section.drop_unstarted(Reason::closed);
  }
  if (running != nullptr) {
    for (const auto& lane : lanes) {
      (*running)[lane->spec.index] = has_running_task(*lane);
    }
    grace_over.store(true);
    for (const auto& lane : lanes) {
      ask_to_stop(*lane);
    }
  }
  return dropped;
}

void Core::stop_threads() noexcept {
  const std::lock_guard lock(stop_mutex_);
  join_threads();
}

void Core::join_threads() noexcept {
  stopping.store(true);
  crew.join(lanes);
  timekeeper.stop();
  timekeeper_thread_.reset();
  notifier.parker().notify_all();
  notifier_thread_.reset();
  ThreadContext::trim_caches();
  trimmer.detach();
  registration.leave();
}

void Core::shutdown() noexcept {
  close_doors(false);
  std::size_t dropped = 0;
  finish_work(never, false, dropped);
  stop_threads();
}

ShutdownReport Core::shutdown(Nanos until) {
  ShutdownReport report;
  close_doors(false);
  if (finish_work(until, false, report.dropped)) {
    stop_threads();
  } else {
    std::vector<bool> running(lanes.size());
    report.dropped += drop_unstarted(&running);
    // A worker that is between two tasks settles in a moment, and one in a callback does not.
    const Nanos moment = now() + 20 * millisecond;
    for (std::size_t index = 0; index < lanes.size(); ++index) {
      if (running[index] ||
          !wait_until_quiet(std::span(lanes).subspan(index, 1), Quiet::settled, moment)) {
        report.stuck.push_back(*lanes[index]->spec.name);
      }
    }
    registration.leave();
  }
  return report;
}

void Core::dispose() {
  drop_unstarted(nullptr);
  shutdown();
}

void Core::abandon() noexcept {
  if (stopping.load()) {
    return;  // From a stop hook: the thread that is joining finishes the job.
  }
  close_doors(false);
  self_ = shared_from_this();
  abandoned_.store(true);
  notifier.parker().notify_all();
}

void Core::run_notifier() noexcept {
  const auto must_end = [this] { return stopping.load() || abandoned_.load(); };
  while (!must_end()) {
    notifier.parker().wait(never, [&] { return notifier.has_work() || must_end(); });
    notifier.serve();
    ThreadContext::trim_caches();
  }
  if (abandoned_.load()) {
    const std::shared_ptr<Host> last_use = std::move(self_);
    std::size_t dropped = 0;
    finish_work(never, true, dropped);
    // A thread that was already in `shutdown` may hold the lock, and be waiting to join this one.
    if (const std::unique_lock lock(stop_mutex_, std::try_to_lock); lock.owns_lock()) {
      join_threads();
    }
  }
}

}  // namespace bulkhead::detail
