// The way in for a task that has options: its checks, its time limits and its wait for room.

#include "lane/admission.hpp"
#include "lane/section.hpp"
#include "lane/stall.hpp"
#include "platform/extremes.hpp"

#include <algorithm>
#include <memory>
#include <optional>

namespace bulkhead::detail {
namespace {

Nanos deadline_of(const TaskOptions& options) noexcept {
  return options.deadline ? options.deadline->time_since_epoch().count() : never;
}

Reason check_time(const TaskOptions& options) noexcept {
  if (options.stop.stop_requested()) {
    return Reason::cancelled;
  }
  return has_passed(deadline_of(options)) ? Reason::expired : Reason::none;
}

bool waits_for_room(const Submission& submission) noexcept {
  const TaskOptions* options = submission.options;
  return options != nullptr && options->wait_for_room && options->wait_for_room->count() > 0 &&
         may_queue(submission);
}

// Null for a plain task.
WatchedOwner watch(LaneCore& lane, Task& task, const TaskOptions& options, bool is_permit) {
  if (!is_permit && !lane.watches_all && !task.ops->needs_token && !options.stop.stop_possible() &&
      !options.max_wait && !options.timeout && !options.deadline) {
    return nullptr;
  }
  WatchedOwner watched(&Watched::make(lane, &task));
  watched->is_permit = is_permit;
  set_run_limits(*watched, options);
  if (task.ops->needs_token) {
    watched->add_extras().source = std::stop_source();
  }
  if (lane.host.context.capture) {
    watched->add_extras().context = lane.host.context.capture();
  }
  if (is_permit && watched->has_run_limit()) {
    watched->add_extras().host = lane.host.shared_from_this();
  }
  if (options.stop.stop_possible()) {
    if (tsan::is_outside()) {
      watched->add_extras().token = options.stop;
    }
    watched->add_extras().on_stop.emplace(options.stop, Watched::OnStop{watched.get()});
  }
  return watched;
}

// One task's attempts to get in. Nothing here touches the entry once it is published.
class Attempt {
 public:
  Attempt(Submission& submission, const TaskOptions& options, Task& entry) noexcept
      : submission_(submission), lane_(*submission.lane), options_(options), entry_(entry) {}

  Reason enter(Label label) noexcept {
    label.attach_to(entry_);
    const bool patient = waits_for_room(submission_);
    Reason reason = Reason::queue_full;
    if (!patient) {
      reason = try_place();
    } else if (lane_.room.empty()) {
      reason = find_and_try_place();
    }
    return patient && reason == Reason::queue_full ? wait_for_room() : reason;
  }

  void set_alarm() const noexcept {
    // If the token was stopped just before the entry was published, its callback found nothing.
    lane_.arm(options_.stop.stop_requested() ? 0 : ring_by_);
  }

 private:
  // Its task may be published by another thread, which is no judge of who is an insider.
  class Waiter final : public WaitingRoom::Turn {
   public:
    explicit Waiter(Attempt& attempt) noexcept
        : Turn(attempt.lane_.room, attempt.options_.weight, attempt.options_.stop),
          attempt_(attempt),
          is_insider_(Frame::inside(attempt.lane_.host)) {}

    Reason find_place(Place& place) const noexcept {
      return attempt_.lane_.queue.find_place(place, weight(), true, [this] { return is_insider_; });
    }

   private:
    Reason ask() noexcept override {
      Reason reason = check_time(attempt_.options_);
      while (reason == Reason::none) {
        reason = find_place(attempt_.submission_.place);
        if (reason == Reason::none && attempt_.publish_after_wait()) {
          break;
        }
      }
      return reason;
    }

    Attempt& attempt_;
    bool is_insider_;
  };

  void start_max_wait() noexcept {
    if (Watched* watched = Watched::from(&entry_)) {
      const Nanos max_wait = options_.max_wait ? options_.max_wait->count() : lane_.spec.max_wait;
      if (max_wait != never || watched->deadline != never) {
        const Nanos time = max_wait != never ? now() : recently();
        watched->start_by = std::min(after(time, max_wait), watched->deadline);
        ring_by_ = watched->start_by == never ? never : alarm_time(time, watched->start_by);
      }
    }
  }

  Reason try_place() noexcept {
    start_max_wait();
    return publish_task(submission_, submission_.place, entry_, Label::of(entry_));
  }

  bool publish_after_wait() noexcept {
    if (const Label label = Label::of(entry_); label.timed()) {
      Label(options_.weight, label.shift(), now()).attach_to(entry_);
    }
    start_max_wait();
    lane_.arrivals.note(submission_.place, Label::of(entry_));
    return lane_.queue.publish(submission_.place, options_.weight, &entry_);
  }

  Reason find_and_try_place() noexcept {
    const Reason reason = find_place(submission_, options_.weight);
    return reason == Reason::none ? try_place() : reason;
  }

  [[gnu::noinline]] Reason wait_for_room() noexcept {
    lane_.offer_work(FairShare::Line::quiet);  // For the earlier tasks of a bulk.
    const Nanos until = std::min(after(now(), options_.wait_for_room.value_or(Duration()).count()),
                                 deadline_of(options_));
    Worker* worker = Frame::worker_of(&lane_.host);
    Waiter waiter(*this);
    const auto sees_room = [&] {
      Place place{};
      return waiter.find_place(place) != Reason::queue_full;
    };
    std::optional<Stall> stall;
    for (Nanos pause_at = 0; pause_at < until;) {
      // This may run callbacks, whose own submissions end the `HazardPointer`. A worker needs none.
      if (worker != nullptr &&
          stall.emplace(*worker, &lane_, Stall::Room{&waiter, until != never}).hopeless()) {
        break;
      }
      if (!waiter.join()) {
        break;
      }
      lane_.queue.recall_lease();  // Its holder tells nobody of room, and no new one starts now.
      pause_at = std::min(until, stall ? stall->next_forecast() : never);
      if (waiter.wait(pause_at, sees_room)) {
        break;
      }
    }
    if (const Reason answer = waiter.leave(); answer != Reason::queue_full) {
      return answer;
    }
    if (stall && stall->hopeless()) {
      return Reason::would_deadlock;
    }
    const Reason reason = check_time(options_);
    return reason != Reason::none ? reason : Reason::queue_full;
  }

  Submission& submission_;
  LaneCore& lane_;
  const TaskOptions& options_;
  Task& entry_;
  Nanos ring_by_ = never;
};

}  // namespace

Reason check_with_options(Submission& submission) noexcept {
  const TaskOptions& options = *submission.options;
  const Reason reason = find_place(submission, options.weight);
  if (reason == Reason::closed || reason == Reason::bad_weight) {
    return reason;
  }
  if (const Reason late = check_time(options); late != Reason::none) {
    return late;
  }
  raise_to(submission.lane->heaviest, options.weight);
  return reason == Reason::queue_full && waits_for_room(submission) ? Reason::none : reason;
}

void set_run_limits(Watched& watched, const TaskOptions& options) noexcept {
  watched.timeout = options.timeout ? options.timeout->count() : never;
  watched.deadline = deadline_of(options);
}

Admission commit(Submission& submission, Task& task, bool is_permit) {
  LaneCore& lane = *submission.lane;
  const TaskOptions no_options;
  const TaskOptions& options = submission.options != nullptr ? *submission.options : no_options;
  ThreadContext& context = *ThreadContext::existing();  // The task's record came from it.
  WatchedOwner watched = watch(lane, task, options, is_permit);
  Attempt attempt(submission, options, watched ? *watched : task);

  if (waits_for_room(submission)) {
    finish_deferred_grants();
  }
  const HazardPointer hazard(&context, &lane.host);
  if (const Reason reason = attempt.enter(label_for(submission, options.weight, context));
      reason != Reason::none) {
    return count_refusal(submission, reason, true);
  }
  if (watched.release() != nullptr) {
    attempt.set_alarm();
  }
  return accept(submission, lane);
}

}  // namespace bulkhead::detail
