#include "locked/locked_queue.hpp"

#include "platform/prefetch.hpp"

#include <algorithm>
#include <cassert>
#include <mutex>
#include <utility>

namespace bulkhead::detail {
namespace {

using List = TaskControl::List;

void set_list(Task& entry, List list) noexcept {
  if (TaskControl* control = TaskControl::from(&entry)) {
    control->list = list;
  }
}

bool may_be_dropped(Task& entry) noexcept { return !users_task(entry)->ops->is_continuation; }

int entry_weight(const Task& entry) noexcept { return TaskHeader::of(entry).weight(); }

}  // namespace

void LockedQueue::prepare_fair() {
  if (fair_storage_ == nullptr) {
    fair_storage_ = std::make_unique<FairOrder>(queue_.ring().size(), clock_);
    fair_order_.store(fair_storage_.get(), releasing);  // Pairs with the acquire in fair_order().
  }
}

void LockedQueue::begin(TaskList& ended) noexcept {
  assert(ended_ == nullptr);
  ended_ = &ended;
  has_noted_peaks_ = false;
  if (fair_ != nullptr) {
    fair_->begin();
  }
  const bool was_open = !queue_.progress().gated;
  gate_.close();
  owed_sum_ = was_open ? gate_.pulled_sum() : owed_sum_;
}

LockedQueue::Remainder LockedQueue::end() noexcept {
  grant_all();
  Task* first = ready_.empty() ? waiting_->oldest() : ready_.front();
  oldest_.store(first != nullptr ? first->header : 0, relaxed);
  bool stays_closed = first != nullptr;
  if (fair_ != nullptr) {
    stays_closed = stays_closed || is_fair() || fair_->has_keys();
    alarm_by_ = std::min(alarm_by_, fair_->reserved_until());
    metrics_.write_off(written_off_);
    fair_->publish_waiting_keys();
    gate_.store_fair_load(fair_->reserved_until() != never);
  }
  gate_.publish(stays_closed, !ready_.empty());
  ended_ = nullptr;
  return {std::exchange(alarm_by_, never), std::exchange(written_off_, 0)};
}

// False if the ring is empty. An entry that is about to be dropped gets no timer and no slots.
bool LockedQueue::pull(const TaskControl* to_be_dropped) noexcept {
  const auto [entry, step] =
      gate_.pull(fair_ != nullptr ? lines_of<DetailedControl> : lines_of<TaskControl>);
  if (entry == nullptr) {
    if (step > 0) {
      gate_.grant(step);  // A permit that took its slots at once.
    }
    return step > 0;
  }
  const auto excess = static_cast<std::uint64_t>(step - entry_weight(*entry));
  gate_.write_off(excess);
  written_off_ += excess;
  TaskControl* control = TaskControl::from(entry);
  set_list(*entry, List::waiting);
  waiting_->push(*entry);
  if (control != nullptr && control == to_be_dropped) {
    return true;
  }
  if (control != nullptr && control->start_by != never) {
    timers_.schedule(*control, control->start_by);
    alarm_by_ = std::min(alarm_by_, control->start_by);
  }
  grant_waiting();
  if (control == nullptr || control->list != List::waiting) {
    return true;
  }
  if (DetailedControl* task = as_fair(control)) {
    fair_->count_as_waiting(*task);
  } else if (control->is_permit && !is_fair()) {
    if (!will_pull_.load(relaxed)) {
      will_pull_.store(true, relaxed);
    }
    prefetch_permits();
  }
  return true;
}

// A permit's future was written on another core. The ring asks for the control blocks further on.
void LockedQueue::prefetch_permits() const noexcept {
  if (const TaskControl* later = TaskControl::from(gate_.peek(gate_.head() + 2).task)) {
    claim_lines(later->task, 2);
  }
}

bool LockedQueue::pull_if_it_fits() noexcept {
  return waiting_->empty() && gate_.peek(gate_.head()).weight <= gate_.free_slots() && pull();
}

void LockedQueue::pull_all() noexcept {
  while (pull()) {
  }
}

void LockedQueue::pull_through(std::uint64_t ticket) noexcept {
  while (lead(ticket, gate_.pulled_sum()) > 0 && pull()) {
  }
}

void LockedQueue::pull_permit(std::uint64_t ticket) noexcept {
  while ((!will_pull() || is_fair()) && lead(ticket, gate_.pulled_sum()) > 0 && pull()) {
  }
}

// Whether the promise of `will_pull` calls for the next entry to be pulled now.
bool LockedQueue::owes_pull() noexcept {
  if (!waiting_->empty()) {
    return false;
  }
  if (lead(owed_sum_, gate_.pulled_sum()) <= 0 && will_pull_.load(relaxed)) {
    will_pull_.store(false);
    owed_sum_ = gate_.ring().find_tail().sum_before;
  }
  return lead(owed_sum_, gate_.pulled_sum()) > 0;
}

void LockedQueue::grant_waiting() noexcept {
  while (Task* entry = waiting_->pop(gate_.free_slots(), gate_.slots())) {
    gate_.grant(entry_weight(*entry));
    if (TaskControl* control = TaskControl::from(entry); control != nullptr && control->is_permit) {
      control->list = List::none;
      grant_permit(*control);
    } else {
      set_list(*entry, List::ready);
      ready_.push(*entry);
    }
  }
}

void LockedQueue::grant_all() noexcept {
  grant_waiting();
  while (owes_pull() && pull()) {
  }
}

void LockedQueue::free(int weight, TaskControl* finished) noexcept {
  if (is_fair()) {
    pull_all();  // So that every key has its chance at the slots.
  }
  if (DetailedControl* task = as_fair(finished)) {
    fair_->finish(*task);
  }
  gate_.free(weight);
}

void LockedQueue::free_for_spare(TaskControl& control) noexcept {
  free(entry_weight(control));
  if (const DetailedControl* task = as_fair(&control)) {
    fair_->return_slots(*task);
  }
}

bool LockedQueue::take(Entry& entry) noexcept {
  grant_all();
  while (ready_.empty() && ended_->empty() && pull_if_it_fits()) {
  }
  if (ready_.empty() || !ended_->empty()) {
    return false;
  }
  Task& task = *ready_.pop();
  if (TaskControl* control = TaskControl::from(&task)) {
    control->list = List::none;
    TimerWheel::cancel(*control);
  }
  entry = {&task, entry_weight(task)};
  return true;
}

void LockedQueue::grant_permit(TaskControl& permit) noexcept {
  if (const Reason reason = permit.too_late(clock_); reason != Reason::none) {
    drop_granted(permit, reason);
    return;
  }
  if (!overload_.has_time_to_finish(permit, clock_, [this] {
        return !waiting_->empty() || gate_.peek(gate_.head()).weight > 0;
      })) {
    drop_granted(permit, Reason::expired);
    return;
  }
  TimerWheel::cancel(permit);
  const TaskHeader header = TaskHeader::of(permit);
  if (header.timed()) {
    const Nanos time = metrics_.started(header);
    metrics_.set_sample_shift(metrics_.shift_for_rate(time));
    if (overload_.wait_target().is_on()) {
      overload_.wait_target().note_start(header.age(time), time);
    }
  }
  if (permit.outlives_grant()) {
    permit.owners.store(2, relaxed);
    start_timer(permit, permit.run_limit(clock_));
  }
  TaskHeader(header.weight(), Reason::none, NextStep::grant).attach_to(permit);
  ended_->push(permit);
}

void LockedQueue::configure(int queue_capacity, bool is_fair, KeyRules rules) noexcept {
  capacity_ = static_cast<std::uint64_t>(queue_capacity);
  if (is_fair && fair_ == nullptr) {
    waiting_ = fair_ = fair_order();
    while (Task* entry = fifo_.pop(max_slots, max_slots)) {
      fair_->push(*entry);
    }
  }
  if (fair_ != nullptr) {
    pull_all();
    fair_->configure(is_fair ? rules : KeyRules{.slots = max_slots});
    gate_.store_fair_load(false);
  }
}

void LockedQueue::set_limits(LaneLimits limits) noexcept {
  note_peaks_once();
  limits.places = capacity_ - std::min(capacity_, delayed_count_);
  limits.newly_fair = limits.fair != 0 && !is_fair() ? 1 : 0;
  gate_.announce_limits(limits);
  pull_all();
  gate_.adopt_limits();
  grant_waiting();
  if (limits.newly_fair != 0) {
    gate_.store_fair_load(false);
    limits.newly_fair = 0;
    gate_.announce_limits(limits);
  }
}

int LockedQueue::heaviest_waiting() noexcept {
  int heaviest = 0;
  const auto note = [&](Task& entry) { heaviest = std::max(heaviest, entry_weight(entry)); };
  pull_all();
  waiting_->for_each(note);
  for (Task* entry = delayed_.front(); entry != nullptr; entry = entry->next) {
    note(*entry);
  }
  return heaviest;
}

void LockedQueue::cancel(TaskControl& control, std::uint64_t ticket) noexcept {
  if (!control.is_queued() && lead(ticket, gate_.pulled_sum()) > 0) {
    gate_.interrupt_submitters();  // It is published by now, or its submitter will see the stop.
    while (lead(ticket, gate_.pulled_sum()) > 0 && pull(&control)) {
    }
  }
  if (control.is_queued()) {
    drop_queued(control, Reason::cancelled);
  }
}

template <class Matches>
std::size_t LockedQueue::drop_waiting_if(Matches matches, Reason reason) noexcept {
  pull_all();
  TaskList removed;
  waiting_->remove_if(std::cref(matches), removed);
  std::size_t count = 0;
  for (; Task* entry = removed.pop(); ++count) {
    gate_.grant(entry_weight(*entry));
    drop_granted(*entry, reason);
  }
  return count;
}

void LockedQueue::drop_if_pending(const Task& task, Reason reason) noexcept {
  drop_waiting_if([&](Task& entry) { return users_task(entry) == &task; }, reason);
}

std::size_t LockedQueue::drop_heavier_than(std::int64_t slots, Reason reason) noexcept {
  const auto matches = [&](Task& entry) {
    return entry_weight(entry) > slots && may_be_dropped(entry);
  };
  std::size_t count = drop_waiting_if(matches, reason);
  for (Task* next = delayed_.front(); next != nullptr;) {
    if (Task& entry = *std::exchange(next, next->next); matches(entry)) {
      drop_queued(*TaskControl::from(&entry), reason);
      ++count;
    }
  }
  return count;
}

std::size_t LockedQueue::unblock_keys(Reason reason) noexcept {
  fair_->exempt_continuations();
  const auto matches = [](Task& entry) {
    const DetailedControl* task = as_fair(TaskControl::from(&entry));
    return task != nullptr && task->key_state->held > 0 && may_be_dropped(entry);
  };
  return drop_waiting_if(matches, reason);
}

std::size_t LockedQueue::drop_unstarted(Reason reason) noexcept {
  std::size_t count = drop_pending(reason);
  TaskList removed;
  ready_.move_if(may_be_dropped, removed);
  for (; Task* entry = removed.pop(); ++count) {
    drop_granted(*entry, reason);
  }
  return count;
}

void LockedQueue::drop_queued(TaskControl& control, Reason reason) noexcept {
  if (control.list == List::delayed) {
    end_delay(control, true);
  }
  if (control.list == List::ready) {
    ready_.remove(control);
  } else {
    waiting_->remove(control);
    gate_.grant(entry_weight(control));
  }
  drop_granted(control, reason);
}

// For an entry that is in no list, and that the gate counts as granted.
void LockedQueue::drop_granted(Task& entry, Reason reason) noexcept {
  const int weight = entry_weight(entry);
  note_peaks_once();
  metrics_.dropped(weight, reason);
  gate_.free(weight);
  if (TaskControl* control = TaskControl::from(&entry)) {
    control->list = List::none;
    TimerWheel::cancel(*control);
    release_bytes(control);
    if (DetailedControl* task = as_fair(control); task != nullptr && task->key_state != nullptr) {
      fair_->finish(*task);
    }
  }
  TaskHeader(weight, reason, NextStep::release).attach_to(entry);
  ended_->push(entry);
}

void LockedQueue::release_bytes(TaskControl* control) noexcept {
  if (DetailedControl* task = DetailedControl::from(control); task != nullptr && task->bytes > 0) {
    bytes_.give_back(std::exchange(task->bytes, 0), bytes_of_key(*task));
  }
}

void LockedQueue::unreserve(DetailedControl& task) noexcept {
  release_bytes(&task);
  if (task.is_fair) {
    task.uncount(fair_order()->counters());
    task.is_fair = false;
  }
}

void LockedQueue::note_peaks_once() noexcept {
  if (!std::exchange(has_noted_peaks_, true)) {
    metrics_.note_peaks();
  }
}

void LockedQueue::start_timer(TaskControl& control, Nanos due) noexcept {
  if (due != never) {
    timers_.schedule(control, due);
    alarm_by_ = std::min(alarm_by_, alarm_time(clock_.coarse(), due));
  }
}

// Entries in the ring have no timers, so this reads them in place and remembers the earliest that
// will expire. It pulls only those that are nearly due, and the entries ahead of them.
void LockedQueue::scan_ring(Nanos time, int& budget) noexcept {
  // Several times what an entry costs to read or pull. A long queue is thus sorted before anything
  // in it is due, and is scanned again only after several times as long as a scan takes.
  constexpr Nanos margin_per_entry = 100;
  const auto length = gate_.ring().distance(gate_.head(), gate_.ring().find_tail());
  const Nanos margin = static_cast<Nanos>(length) * margin_per_entry;
  const std::int64_t passed = positions_ahead(scanned_, gate_.head());
  if (passed <= 0 || passed > static_cast<std::int64_t>(length) || earliest_ <= time + margin) {
    scanned_ = gate_.head();
    earliest_ = never;
  }
  for (next_scan_ = time; budget > 0; --budget) {
    const Entry entry = gate_.peek(scanned_);
    if (entry.weight == 0) {
      next_scan_ = earliest_ == never ? never : earliest_ - margin;
      return;
    }
    const TaskControl* control = TaskControl::from(entry.task);
    const Nanos due = control != nullptr ? control->start_by : never;
    if (due > time + 2 * margin) {
      earliest_ = std::min(earliest_, due);
      ++scanned_;
    } else {
      scanned_ += scanned_ == gate_.head() ? 1 : 0;
      pull();
    }
  }
}

TaskControl* LockedQueue::expire(Nanos time, int& budget) noexcept {
  for (bool has_scanned = false;; has_scanned = true) {
    while (Timer* timer = timers_.pop_due(time, budget, delayed_count_ > 0)) {
      auto& control = static_cast<TaskControl&>(*timer);
      if (!control.is_queued()) {
        return &control;
      }
      if (control.list == List::delayed && control.start_by > time) {
        end_delay(control, false);
      } else {
        drop_queued(control, control.cancelled.load() ? Reason::cancelled : Reason::expired);
      }
    }
    if (has_scanned) {
      return nullptr;
    }
    scan_ring(time, budget);
  }
}

Nanos LockedQueue::next_expiry() noexcept { return std::min(next_scan_, timers_.next_work()); }

void LockedQueue::request_stop(TaskControl& control) noexcept {
  if (control.list == List::stoppable) {
    stoppable_.remove(control);
    control.list = List::none;
    control.extras->owners.fetch_add(1, relaxed);
    TaskHeader(1, Reason::none, NextStep::stop).attach_to(*control.extras);
    ended_->push(*control.extras);
  }
}

void LockedQueue::request_stop_of_all() noexcept {
  while (TaskControl* control = TaskControl::from(stoppable_.front())) {
    request_stop(*control);
  }
}

void LockedQueue::cancel_stopped() noexcept {
  const auto is_stopped = [](Task& entry) {
    const TaskControl* control = TaskControl::from(&entry);
    return control != nullptr && control->extras != nullptr &&
           control->extras->token.stop_requested();
  };
  bool has_any = false;
  for_each_unstarted(
      [&](Task& entry, bool /*is_pending*/) { has_any = has_any || is_stopped(entry); });
  if (has_any) {
    drop_waiting_if(is_stopped, Reason::cancelled);
  }
  for (const TaskList* list : {&ready_, &delayed_, &stoppable_}) {
    for (Task* next = list->front(); next != nullptr;) {
      if (Task& entry = *std::exchange(next, next->next); is_stopped(entry)) {
        TaskControl& control = *TaskControl::from(&entry);
        control.is_queued() ? drop_queued(control, Reason::cancelled) : request_stop(control);
      }
    }
  }
}

Task* LockedQueue::first_pending() noexcept {
  while ((waiting_->empty() || is_fair()) && pull()) {
  }
  return waiting_->oldest();
}

void LockedQueue::add_running(TaskControl& control, Nanos limit) noexcept {
  const std::lock_guard lock(mutex_);
  assert(control.list == List::none);
  if (control.has_token()) {
    control.list = List::stoppable;
    stoppable_.push(control);
  }
  if (limit != never) {
    timers_.schedule(control, limit);
  }
}

bool LockedQueue::remove_running(TaskControl& control) noexcept {
  const std::lock_guard lock(mutex_);
  TimerWheel::cancel(control);
  if (std::exchange(control.list, List::none) == List::stoppable) {
    stoppable_.remove(control);
  }
  return !control.overran;
}

}  // namespace bulkhead::detail
