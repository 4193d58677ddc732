#include "lane/wait_for_room.hpp"

#include "lane/complete.hpp"
#include "lane/current_task.hpp"
#include "lane/worker.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

class BlockedSubmitter final : public RoomWaiters::Waiter {
 public:
  BlockedSubmitter(LaneState& lane, const Request& request, const std::stop_token& stop,
                   const std::function<Reason()>& attempt) noexcept
      : Waiter(lane.room_waiters(), request.weight, stop),
        lane_(lane),
        request_(request),
        attempt_(attempt) {}

  [[nodiscard]] Reason answer() const noexcept { return answer_; }

  // In a fair lane, room for a waiter further back counts too, so any change is worth a try.
  bool sees_room() noexcept {
    if (lane_.queue().limits().fair != 0 && changes() != seen_changes_.load(relaxed)) {
      return true;
    }
    Place place{};
    return !is_lack_of_room(lane_, request_, find_place(lane_, request_, place).reason);
  }

 private:
  std::uint64_t changes() noexcept {
    const Progress progress = lane_.queue().progress();
    return progress.head + progress.released + lane_.queue().granted_count() - lane_.bytes().used();
  }

  Attempt try_publish() noexcept override {
    seen_changes_.store(changes(), relaxed);
    answer_ = attempt_();
    if (!is_lack_of_room(lane_, request_, answer_)) {
      return Attempt::answered;
    }
    // In a fair lane, what one key lacks may be there for the next.
    return lane_.queue().limits().fair != 0 ? Attempt::others_may_pass : Attempt::no_room;
  }

  LaneState& lane_;
  const Request& request_;
  const std::function<Reason()>& attempt_;
  Reason answer_ = Reason::queue_full;
  Atomic<std::uint64_t> seen_changes_;
};

// A lane with too many unreported tasks has no room until their callbacks have run, and those wait
// behind the caller. The deadlock detector sees only workers, so a callback thread checks for
// itself. False if its wait is in vain.
bool wait_in_callback(LaneState& lane, BlockedSubmitter& submitter, Nanos until) noexcept {
  constexpr Nanos check_interval = 25 * millisecond;
  const LaneQueue& queue = lane.queue();
  for (;;) {
    const std::int64_t unreported = queue.unreported();
    const Nanos next_check = std::min(until, now() + check_interval);
    submitter.wait(next_check, [&] { return submitter.sees_room(); });
    if (next_check == until || now() < next_check) {
      return true;
    }
    if (queue.must_report(queue.limits()) && queue.unreported() == unreported) {
      return false;
    }
  }
}

}  // namespace

Reason wait_for_room(LaneState& lane, const Request& request, Task& entry,
                     const std::stop_token& stop, Nanos until,
                     const std::function<Reason()>& attempt) noexcept {
  Runtime& runtime = lane.runtime();
  BlockedSubmitter submitter(lane, request, stop, attempt);
  BlockedWait blocked{
      .lane = &lane, .room = &submitter, .entry = &entry, .is_timed = until != never};
  if (lane.clock().is_manual()) {
    blocked.is_deadlocked =
        !runtime.drive(until, [&] { return !submitter.try_or_join(); }) && until == never;
  } else {
    lane.workers().wake(Demand::fresh);  // For the earlier tasks of a bulk.
    Worker* worker = CurrentTask::worker_of(&runtime);
    if (worker != nullptr) {
      worker->begin_wait(blocked);
    }
    if (is_serving_callbacks(lane)) {
      blocked.is_deadlocked = !wait_in_callback(lane, submitter, until);
    } else {
      submitter.wait(until, [&] { return submitter.sees_room(); });
    }
    if (worker != nullptr) {
      worker->end_wait();
    }
  }
  submitter.leave();
  const bool is_in_vain =
      blocked.is_deadlocked && is_lack_of_room(lane, request, submitter.answer());
  return is_in_vain ? Reason::would_deadlock : submitter.answer();
}

}  // namespace bulkhead::detail
