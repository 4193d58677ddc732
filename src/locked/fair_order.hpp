#pragma once

#include "fair/key_counters.hpp"
#include "fair/key_rules.hpp"
#include "fair/sorted_queue.hpp"
#include "fair/state_table.hpp"
#include "locked/wait_order.hpp"

#include <bulkhead/stats.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace bulkhead::detail {

/// The tasks of one key and strand. Only the first of them is in its key's queue.
struct StrandState {
  std::uint64_t hash = 0;
  StrandState* next_in_bucket = nullptr;
  std::size_t tasks = 0;
  const KeyState* key = nullptr;
  std::uint64_t id = 0;
  DetailedControl* head = nullptr;  ///< It waits in the key's queue, or holds slots.
  DetailedControl* first_behind = nullptr;
  DetailedControl* last_behind = nullptr;
};

/// The tasks of one key in a fair lane.
struct KeyState {
  /// Where it stands while it has a task that could start.
  enum class Queue : std::uint8_t { none, holds_nothing, holds_slots, at_limit, too_heavy };

  [[nodiscard]] bool goes_before(const KeyState& other) const noexcept {
    return rank != other.rank ? rank < other.rank : ticket < other.ticket;
  }
  /// Whether it is left out of turns because of the weight of its next task.
  [[nodiscard]] bool is_passed_over() const noexcept {
    return queue == Queue::at_limit || queue == Queue::too_heavy;
  }
  [[nodiscard]] std::string_view text() const noexcept { return {bytes.data(), size}; }

  std::uint64_t hash = 0;
  KeyState* next_in_bucket = nullptr;
  SortedQueue<DetailedControl> startable;
  SortedLinks<KeyState> links;

  double used = 0;  ///< Slot time, on the lane's virtual clock, as of `accrued_at`.
  Nanos accrued_at = 0;
  double rank = 0;  ///< `used`, rounded, when it joined its queue.
  std::uint64_t ticket = 0;
  std::int32_t tasks = 0;
  std::int32_t active = 0;
  std::int32_t held = 0;
  Queue queue = Queue::none;
  bool is_in_heap = false;
  std::uint8_t size = 0;
  std::array<char, max_key_bytes> bytes;
};

/// Divides a lane's slots among its keys.
///
/// TURNS. Each key has used some slot time, which includes that of its running tasks. Free slots go
/// to the key that has used least, among those that `KeyRules` lets take them. A virtual clock
/// follows what an equal share has been, and a key that has had nothing to start is first brought
/// up to it. So idleness earns no credit, and a stream of new keys cannot starve one that has used
/// more.
///
/// HEAVY TASKS. If the chosen task needs more slots than are free, they are kept for it. But a hung
/// task may never give its own back, so after a while the slots that are still held count as
/// stalled, and a task that needs them is passed over until they return. Each try lasts twice as
/// long.
///
/// KEYLESS ENTRIES were submitted while the lane was not fair. They may belong to any key, so while
/// one waits, slots go in order of arrival.
class FairOrder final : public WaitOrder {
 public:
  /// Throws `std::bad_alloc`.
  FairOrder(std::size_t most_tasks, const Clock& clock);

  /// Submitters use these without the lock.
  KeyCounters& counters() noexcept { return counters_; }
  /// How many keys had a task to start at the last `publish_waiting_keys`.
  [[nodiscard]] std::int64_t waiting_keys() const noexcept { return waiting_keys_.load(relaxed); }

  void publish_waiting_keys() noexcept { waiting_keys_.store(queued_keys_, relaxed); }

  void configure(KeyRules rules) noexcept;
  /// From now on a continuation may take a free slot however many its key holds.
  void exempt_continuations() noexcept {
    exempts_continuations_ = true;
    readmit(at_limit_);
  }

  [[nodiscard]] bool empty() const noexcept override { return arrivals_.empty(); }
  [[nodiscard]] Task* oldest() const noexcept override { return arrivals_.front(); }
  void push(Task& entry) noexcept override;
  Task* pop(std::int64_t free_slots, std::int64_t slots) noexcept override;
  void remove(TaskControl& entry) noexcept override;
  void remove_if(const Predicate& matches, TaskList& removed) noexcept override;

  /// Starts a session under the lock, in which the clock is read at most once.
  void begin() noexcept { time_ = 0; }
  /// For an entry that `pop` has left waiting, in case its submitter had expected it to hold slots.
  void count_as_waiting(DetailedControl& task) noexcept;
  /// For a task that `pop` gave out, once its body has ended or it is dropped.
  void finish(DetailedControl& task) noexcept;
  /// For a task whose slots go back to the lane before that, because a spare stands in for it.
  void return_slots(const DetailedControl& task) noexcept;

  [[nodiscard]] bool has_keys() const noexcept { return keys_in_lane_ > 0; }
  /// When it stops keeping free slots for a heavy task, or `never` if it keeps none.
  [[nodiscard]] Nanos reserved_until() const noexcept { return reserved_until_; }

  /// The keys that hold most.
  [[nodiscard]] std::vector<KeyStats> largest_keys(std::size_t count) const;

  /// For the deadlock detector: whether `task`, waiting or yet to be submitted, could never start
  /// if `stuck` never ended. `free_slots` are those that the stuck tasks leave.
  [[nodiscard]] bool is_blocked(const DetailedControl& task, std::int64_t free_slots,
                                std::span<const DetailedControl* const> stuck) const noexcept;
  /// Likewise for an entry that waits, if the order of arrival keeps it behind a heavy one.
  [[nodiscard]] bool is_behind_heavy(const Task& entry, std::int64_t free_slots) const noexcept;

 private:
  Nanos time() noexcept;
  void accrue(KeyState& key) noexcept;
  void enqueue(KeyState& key) noexcept;
  void dequeue(KeyState& key) noexcept;
  SortedQueue<KeyState>& queue_of(const KeyState& key) noexcept;
  KeyState* choose_key(std::int64_t free_slots) noexcept;
  Task* pop_oldest(std::int64_t free_slots) noexcept;
  DetailedControl* pop_fairly(std::int64_t free_slots, std::int64_t slots) noexcept;
  void grant(KeyState& key, DetailedControl& task) noexcept;
  void prefetch_next_turns() const noexcept;
  void readmit(SortedQueue<KeyState>& queue) noexcept;
  void make_startable(DetailedControl& task) noexcept;
  void join_strand(DetailedControl& task) noexcept;
  void withdraw(Task& entry) noexcept;
  void leave(DetailedControl& task) noexcept;

  KeyCounters counters_;
  alignas(cache_line) const Clock& clock_;
  KeyRules rules_;
  bool exempts_continuations_ = false;
  Nanos time_ = 0;

  TaskList arrivals_;  // Every waiting entry, oldest first.
  std::int64_t keyless_ = 0;
  std::uint64_t next_ticket_ = 0;

  // The keys that have a task to start.
  SortedQueue<KeyState> holding_nothing_;
  SortedQueue<KeyState> holding_slots_;  // In no order, because their use is still growing.
  SortedQueue<KeyState> at_limit_;       // Their next task would exceed a fixed limit.
  SortedQueue<KeyState> too_heavy_;      // Their next task needs stalled slots.
  std::int64_t queued_keys_ = 0;
  Atomic<std::int64_t> waiting_keys_;

  double virtual_time_ = 0;
  std::int64_t keys_in_lane_ = 0;
  std::int64_t held_ = 0;
  Nanos accrued_at_ = 0;

  Nanos reserved_until_ = never;
  Nanos reservation_length_;
  std::int64_t stalled_slots_ = 0;
  std::uint32_t epoch_ = 0;  // Tasks that got their slots in an earlier one hold stalled slots.

  StateTable<KeyState> keys_;
  StateTable<StrandState> strands_;
};

}  // namespace bulkhead::detail
