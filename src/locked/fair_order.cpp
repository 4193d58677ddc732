#include "locked/fair_order.hpp"

#include "platform/prefetch.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>

namespace bulkhead::detail {
namespace {

using KeyQueue = KeyState::Queue;

// Keys whose use is this close to the virtual clock simply take turns, which needs no sorting.
constexpr double round_robin_band = 20 * microsecond;
// A key is never further than this ahead of the virtual clock, or behind it.
constexpr double largest_lag = 30 * second;
// Most tasks have ended by then.
constexpr Nanos first_reservation = 100 * millisecond;

int task_weight(const Task& task) noexcept { return TaskHeader::of(task).weight(); }

DetailedControl* fair_task(Task& entry) noexcept { return as_fair(TaskControl::from(&entry)); }

}  // namespace

FairOrder::FairOrder(std::size_t most_tasks, const Clock& clock)
    : counters_(most_tasks),
      clock_(clock),
      reservation_length_(first_reservation),
      keys_(most_tasks),
      strands_(most_tasks) {}

void FairOrder::configure(KeyRules rules) noexcept {
  rules_ = rules;
  readmit(at_limit_);
  readmit(too_heavy_);
}

// Also moves the virtual clock on, by what each key would have had of the slots that were held.
Nanos FairOrder::time() noexcept {
  if (time_ == 0) {
    time_ = clock_.now();
    const auto elapsed = static_cast<double>(time_ - std::exchange(accrued_at_, time_));
    virtual_time_ = keys_in_lane_ == 0 ? 0
                                       : virtual_time_ + elapsed * static_cast<double>(held_) /
                                                             static_cast<double>(keys_in_lane_);
  }
  return time_;
}

void FairOrder::accrue(KeyState& key) noexcept {
  const auto elapsed = static_cast<double>(time() - std::exchange(key.accrued_at, time()));
  key.used = std::clamp(key.used + elapsed * key.held, virtual_time_ - largest_lag,
                        virtual_time_ + largest_lag);
}

SortedQueue<KeyState>& FairOrder::queue_of(const KeyState& key) noexcept {
  assert(key.queue != KeyQueue::none);
  if (key.queue == KeyQueue::holds_nothing) {
    return holding_nothing_;
  }
  if (key.queue == KeyQueue::holds_slots) {
    return holding_slots_;
  }
  return key.queue == KeyQueue::at_limit ? at_limit_ : too_heavy_;
}

void FairOrder::enqueue(KeyState& key) noexcept {
  if (key.queue != KeyQueue::none || key.startable.empty()) {
    return;
  }
  const bool is_outlier = key.held == 0 && std::abs(key.used - virtual_time_) > round_robin_band;
  key.queue = key.held == 0 ? KeyQueue::holds_nothing : KeyQueue::holds_slots;
  if (key.held > 0 && !exempts_continuations_ &&
      rules_.is_at_limit(key.held, task_weight(*key.startable.front()))) {
    key.queue = KeyQueue::at_limit;
  }
  key.rank = is_outlier ? key.used : key.held == 0 ? virtual_time_ : 0;
  key.ticket = next_ticket_++;
  queue_of(key).push(key, is_outlier);
  ++queued_keys_;
}

void FairOrder::dequeue(KeyState& key) noexcept {
  if (key.queue != KeyQueue::none) {
    queue_of(key).remove(key);
    --queued_keys_;
    key.queue = KeyQueue::none;
  }
}

void FairOrder::push(Task& entry) noexcept {
  DetailedControl* task = fair_task(entry);
  if (task == nullptr) {
    arrivals_.push(entry);
    ++keyless_;
    return;
  }
  keys_.prefetch(task->key_hash);
  time();
  KeyState& key = keys_.find_or_add(
      task->key_hash, [&](const KeyState& each) { return each.text() == task->key(); });
  if (key.tasks++ == 0) {
    ++keys_in_lane_;
    key.used = virtual_time_;
    key.size = static_cast<std::uint8_t>(task->key().copy(key.bytes.data(), key.bytes.size()));
  }
  task->key_state = &key;
  task->ticket = next_ticket_++;
  arrivals_.push(*task);
  if (task->has_strand) {
    join_strand(*task);
  }
  if (!task->has_strand || task->strand_state->head == task) {
    if (key.startable.empty()) {
      accrue(key);
      key.used = std::max(key.used, virtual_time_);
    }
    make_startable(*task);
  } else {
    task->set_ineligible(counters_, true);
  }
}

void FairOrder::make_startable(DetailedControl& task) noexcept {
  KeyState& key = *task.key_state;
  task.set_ineligible(counters_, false);
  key.startable.push(task);
  if (key.is_passed_over() && key.startable.front() == &task) {
    dequeue(key);
  }
  enqueue(key);
}

void FairOrder::join_strand(DetailedControl& task) noexcept {
  StrandState& strand = strands_.find_or_add(
      counters_.hash(task.key_hash, task.strand), [&](const StrandState& each) {
        return each.key == task.key_state && each.id == task.strand;
      });
  task.strand_state = &strand;
  if (strand.tasks++ == 0) {
    strand.key = task.key_state;
    strand.id = task.strand;
    strand.head = &task;
  } else {
    task.links = {.before = strand.last_behind};
    (strand.last_behind != nullptr ? strand.last_behind->links.after : strand.first_behind) = &task;
    strand.last_behind = &task;
  }
}

void FairOrder::count_as_waiting(DetailedControl& task) noexcept {
  if (std::exchange(task.is_counted_as_held, false)) {
    counters_.change(task.cell, task_weight(task), 0);
  }
}

Task* FairOrder::pop(std::int64_t free_slots, std::int64_t slots) noexcept {
  return keyless_ > 0 ? pop_oldest(free_slots) : pop_fairly(free_slots, slots);
}

// Passes over only the tasks that their own key or strand holds back.
Task* FairOrder::pop_oldest(std::int64_t free_slots) noexcept {
  reserved_until_ = never;
  if (free_slots <= 0) {
    return nullptr;
  }
  const auto is_held_back = [&](const DetailedControl* task) {
    return task != nullptr &&
           (task->key_state->startable.front() != task ||
            !rules_.may_take(task->key_state->held, task_weight(*task), free_slots));
  };
  Task* previous = nullptr;
  Task* entry = arrivals_.front();
  while (is_held_back(fair_task(*entry))) {
    previous = std::exchange(entry, entry->next);
  }
  if (task_weight(*entry) > free_slots) {
    return nullptr;
  }
  if (DetailedControl* task = fair_task(*entry)) {
    grant(*task->key_state, *task);
  } else {
    arrivals_.remove_after(previous);
    --keyless_;
  }
  return entry;
}

// The key that has used least, among those that may take slots.
KeyState* FairOrder::choose_key(std::int64_t free_slots) noexcept {
  KeyState* best = holding_nothing_.front();
  double least = best != nullptr ? best->rank : 0;
  if (rules_.slots == KeyRules::dynamic && free_slots <= 1 && !exempts_continuations_) {
    return best;  // No key that holds a slot may take the last one.
  }
  for (KeyState* key = holding_slots_.front(); key != nullptr; key = key->links.after) {
    const DetailedControl& next = *key->startable.front();
    if (rules_.may_take(key->held, task_weight(next), free_slots) ||
        (exempts_continuations_ && next.task->ops->is_continuation)) {
      accrue(*key);
      if (best == nullptr || key->used < least) {
        best = key;
        least = key->used;
      }
    }
  }
  return best;
}

DetailedControl* FairOrder::pop_fairly(std::int64_t free_slots, std::int64_t slots) noexcept {
  while (KeyState* key = free_slots > 0 ? choose_key(free_slots) : nullptr) {
    DetailedControl& task = *key->startable.front();
    if (task_weight(task) <= free_slots) {
      if (std::exchange(reserved_until_, never) != never && task_weight(task) > 1) {
        reservation_length_ = first_reservation;
      }
      grant(*key, task);
      return &task;
    }
    if (task_weight(task) > slots - stalled_slots_) {
      dequeue(*key);
      key->queue = KeyQueue::too_heavy;
      too_heavy_.push(*key);
      ++queued_keys_;
      continue;
    }
    reserved_until_ = std::min(reserved_until_, after(time(), reservation_length_));
    if (time() < reserved_until_) {
      return nullptr;
    }
    reserved_until_ = never;
    reservation_length_ = after(reservation_length_, reservation_length_);
    stalled_slots_ = held_;
    ++epoch_;
    if (task_weight(task) <= slots - stalled_slots_) {
      return nullptr;  // Entries from before the lane was fair are in its way.
    }
  }
  reserved_until_ = never;
  return nullptr;
}

void FairOrder::grant(KeyState& key, DetailedControl& task) noexcept {
  const int weight = task_weight(task);
  dequeue(key);
  accrue(key);
  virtual_time_ = std::max(virtual_time_, key.used);
  key.startable.remove(task);
  arrivals_.remove(task);
  key.held += weight;
  ++key.active;
  held_ += weight;
  task.epoch = epoch_;
  if (!std::exchange(task.is_counted_as_held, true)) {
    counters_.change(task.cell, 0, weight);
  }
  enqueue(key);
  __builtin_prefetch(task.task, 1);
  prefetch_next_turns();
}

// With many keys, each turn's records have left the cache since the last.
void FairOrder::prefetch_next_turns() const noexcept {
  const KeyState* next = holding_nothing_.front();
  if (next != nullptr && next->links.after != nullptr) {
    const DetailedControl& task = *next->startable.front();
    claim_lines(&task, lines_of<DetailedControl>);
    keys_.prefetch(next->hash);
    counters_.prefetch_key(next->hash);
    if (const KeyState* later = next->links.after->links.after) {
      claim_lines(later, lines_of<KeyState>);
    }
  }
}

void FairOrder::finish(DetailedControl& task) noexcept {
  KeyState& key = *task.key_state;
  const int weight = task_weight(task);
  assert(task.is_counted_as_held && key.held >= weight);
  dequeue(key);
  accrue(key);
  key.held -= weight;
  --key.active;
  if (!task.freed_slots) {
    return_slots(task);
  }
  leave(task);
}

void FairOrder::return_slots(const DetailedControl& task) noexcept {
  const int weight = task_weight(task);
  assert(held_ >= weight);
  time();
  held_ -= weight;
  if (task.epoch != epoch_) {
    stalled_slots_ -= weight;
    assert(stalled_slots_ >= 0);
    readmit(too_heavy_);
  }
}

void FairOrder::readmit(SortedQueue<KeyState>& queue) noexcept {
  const std::uint64_t end = next_ticket_;  // A key that goes straight back gets a later ticket.
  for (KeyState* key = queue.front(); key != nullptr && key->ticket < end; key = queue.front()) {
    dequeue(*key);
    enqueue(*key);
  }
}

void FairOrder::remove(TaskControl& entry) noexcept {
  arrivals_.remove(entry);
  withdraw(entry);
}

void FairOrder::remove_if(const Predicate& matches, TaskList& removed) noexcept {
  TaskList matching;
  arrivals_.move_if(std::cref(matches), matching);
  while (Task* entry = matching.pop()) {
    withdraw(*entry);
    removed.push(*entry);
  }
}

// For an entry that has left `arrivals_` without slots.
void FairOrder::withdraw(Task& entry) noexcept {
  if (fair_task(entry) == nullptr) {
    --keyless_;
    return;
  }
  DetailedControl& task = *fair_task(entry);
  KeyState& key = *task.key_state;
  if (StrandState* strand = task.strand_state; strand != nullptr && strand->head != &task) {
    const auto [before, after, child] = task.links;
    (before != nullptr ? before->links.after : strand->first_behind) = after;
    (after != nullptr ? after->links.before : strand->last_behind) = before;
  } else {
    key.startable.remove(task);
    if (key.startable.empty() || key.is_passed_over()) {
      dequeue(key);
    }
  }
  leave(task);
}

// For a task that is in no queue and holds nothing.
void FairOrder::leave(DetailedControl& task) noexcept {
  KeyState& key = *std::exchange(task.key_state, nullptr);
  time();
  task.uncount(counters_);
  if (StrandState* strand = task.strand_state; strand != nullptr && --strand->tasks == 0) {
    strands_.remove(*strand);
  } else if (strand != nullptr && strand->head == &task) {
    strand->head = std::exchange(strand->first_behind, strand->first_behind->links.after);
    (strand->first_behind != nullptr ? strand->first_behind->links.before : strand->last_behind) =
        nullptr;
    make_startable(*strand->head);
  }
  if (--key.tasks == 0) {
    assert(key.queue == KeyQueue::none && key.held == 0);
    --keys_in_lane_;
    keys_.remove(key);
  } else {
    enqueue(key);
  }
}

std::vector<KeyStats> FairOrder::largest_keys(std::size_t count) const {
  const auto size_of = [](const KeyState* key) { return std::tuple(key->held, key->tasks); };
  const auto is_larger = [&](const KeyState* one, const KeyState* other) {
    return size_of(one) != size_of(other) ? size_of(one) > size_of(other)
                                          : one->text() < other->text();
  };
  std::vector<const KeyState*> all;
  keys_.for_each([&](const KeyState& key) { all.push_back(&key); });
  const auto end = all.begin() + static_cast<std::ptrdiff_t>(std::min(count, all.size()));
  std::ranges::partial_sort(all, end, is_larger);
  std::vector<KeyStats> largest;
  for (const KeyState* key : std::span(all.begin(), end)) {
    largest.push_back({.key = std::string(key->text()),
                       .active = static_cast<std::uint64_t>(key->active),
                       .pending = static_cast<std::uint64_t>(key->tasks - key->active),
                       .refused = counters_.refusals(counters_.find(key->hash))});
  }
  return largest;
}

bool FairOrder::is_blocked(const DetailedControl& task, std::int64_t free_slots,
                           std::span<const DetailedControl* const> stuck) const noexcept {
  const KeyState* key = keys_.find(counters_.hash(task.key()),
                                   [&](const KeyState& each) { return each.text() == task.key(); });
  const DetailedControl* next = key != nullptr ? key->startable.front() : nullptr;
  const DetailedControl* head = task.strand_state != nullptr ? task.strand_state->head : nullptr;
  std::int64_t held = 0;
  for (const DetailedControl* each : stuck) {
    if (each == head) {
      return true;
    }
    held += key != nullptr && each->key_state == key ? task_weight(*each) : 0;
  }
  // The key's next task goes first, unless it will expire.
  const int weight = std::max(task_weight(task),
                              next != nullptr && next->start_by == never ? task_weight(*next) : 0);
  const bool follows_next =
      task.list != TaskControl::List::waiting && next != nullptr && next->start_by == never;
  return weight > free_slots || !rules_.may_take(held, weight, free_slots) ||
         (follows_next && is_behind_heavy(*next, free_slots));
}

bool FairOrder::is_behind_heavy(const Task& entry, std::int64_t free_slots) const noexcept {
  bool has_heavy = false;
  bool has_lasting_keyless = false;  // Without one, the order of arrival would soon end.
  bool has_entry = false;
  for (Task* each = keyless_ > 0 ? arrivals_.front() : nullptr; each != nullptr;
       each = each->next) {
    has_entry = has_entry || each == &entry;
    const TaskControl* control = TaskControl::from(each);
    if (control == nullptr || control->start_by == never) {
      const DetailedControl* task = fair_task(*each);
      const bool is_in_the_way = task == nullptr || (task->key_state->held == 0 &&
                                                     task->key_state->startable.front() == task);
      has_heavy = has_heavy || (!has_entry && is_in_the_way && task_weight(*each) > free_slots);
      has_lasting_keyless = has_lasting_keyless || (has_heavy && task == nullptr);
    }
    if (has_entry && (!has_heavy || has_lasting_keyless)) {
      return has_heavy;
    }
  }
  return false;
}

}  // namespace bulkhead::detail
