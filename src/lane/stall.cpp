#include "lane/stall.hpp"

#include "lane/frame.hpp"
#include "lane/section.hpp"
#include "queue/label.hpp"

#include <mutex>

namespace bulkhead::detail {
namespace {

// What a lane has left once every task that can end has ended.
struct Means {
  int slots;
  int threads;

  void set_aside(const Stall& stall, int sign) noexcept {
    slots -= sign * stall.worker.held;
    threads -= sign;
  }
};

Means all_means(const LaneCore& lane) noexcept {
  return {static_cast<int>(lane.queue.terms().slots),
          lane.threads_on_duty() + (lane.spec.borrows ? lane.host.shared_workers : 0)};
}

template <class Visit>
void for_each_stall(LaneCore& lane, Visit visit) noexcept {
  for (Stall* stall = lane.stalls; stall != nullptr; stall = stall->next) {
    visit(*stall);
  }
}

bool ends_wait(Task& entry, bool is_pending, const Stall& stall) noexcept {
  if (stall.target == nullptr) {
    return is_pending;
  }
  const Watched* watched = Watched::from(&entry);
  return stall.target == (watched != nullptr ? watched->task : &entry);
}

// Calls `visit(entry, is_pending)` on the unstarted entries, oldest first, until it says false.
template <class Visit>
void walk(Backlog& backlog, Visit visit) noexcept {
  for (const bool is_pending : {false, true}) {
    TaskList& list = is_pending ? backlog.waiting() : backlog.ready();
    for (Task* entry = list.front(); entry != nullptr; entry = entry->next) {
      if (!visit(*entry, is_pending)) {
        return;
      }
    }
  }
}

// Plays the queue forward. A waiter keeps its slots and its thread until its task's turn comes.
bool is_hopeless(LaneCore& lane, Section& section, Stall& own, int weight) noexcept {
  Means means = all_means(lane);
  for_each_stall(lane, [&](Stall& stall) { means.set_aside(stall, 1); });
  if (means.threads > 0 && means.slots >= std::max(lane.heaviest.load(), weight)) {
    return false;
  }

  section.pull_all();
  for_each_stall(lane, [](Stall& stall) { stall.blocked = stall.target == nullptr; });
  walk(lane.backlog, [&](Task& entry, bool is_pending) {
    for_each_stall(lane,
                   [&](Stall& stall) { stall.blocked |= ends_wait(entry, is_pending, stall); });
    return true;
  });
  means = all_means(lane);
  for_each_stall(lane, [&](Stall& stall) { means.set_aside(stall, stall.blocked ? 1 : 0); });

  bool stuck = false;
  walk(lane.backlog, [&](Task& entry, bool is_pending) {
    const Watched* watched = Watched::from(&entry);
    const bool needs_thread = watched == nullptr || !watched->is_permit;
    stuck = is_pending && Label::of(entry).weight() > means.slots;
    for_each_stall(lane, [&](Stall& stall) {
      // Room comes when the entry gets its slots, with or without a thread.
      const bool can_happen =
          !stuck && (stall.target == nullptr || !needs_thread || means.threads > 0);
      if (stall.blocked && can_happen && ends_wait(entry, is_pending, stall)) {
        stall.blocked = false;
        means.set_aside(stall, -1);
      }
    });
    // With no thread to run it, it keeps its slots for good.
    means.slots -= needs_thread && means.threads <= 0 ? Label::of(entry).weight() : 0;
    return own.blocked && !stuck;
  });
  return own.blocked && (own.target != nullptr || stuck || weight > means.slots);
}

}  // namespace

Stall::Stall(LaneCore& own_lane, const Worker& waiter, const Task* awaited, int weight) noexcept
    : lane(own_lane), worker(waiter), target(awaited) {
  Aftermath aftermath(lane);
  Section section(aftermath);
  next = std::exchange(lane.stalls, this);
  hopeless = is_hopeless(lane, section, *this, weight);
  if (hopeless) {
    lane.stalls = next;
  }
}

Stall::~Stall() {
  if (!hopeless) {
    const std::lock_guard lock(lane.mutex);
    Stall** link = &lane.stalls;
    while (*link != this) {
      link = &(*link)->next;
    }
    *link = next;
  }
}

void wait(FutureState& state, LaneCore* lane) {
  const Duration for_ever = std::chrono::nanoseconds::max();
  const Worker* worker = Frame::worker_in(lane);
  if (worker == nullptr || is_ready(state)) {
    wait_for(state, for_ever);
    return;
  }
  const Stall stall(*lane, *worker, &state, 1);
  if (stall.hopeless) {
    throw Error(lane->verdict(Reason::would_deadlock));
  }
  wait_for(state, for_ever);
}

}  // namespace bulkhead::detail
