#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

namespace bulkhead::detail {

/// Ends cycles of waits among an executor's workers. It runs on the timer thread, and only while a
/// worker has been blocked for some milliseconds.
///
/// It pins every wait, so that none can end meanwhile, and assumes that all are stuck for good.
/// Then it frees each wait that could end with the slots and threads that the stuck ones leave
/// over, until nothing changes. Whatever it cannot tell counts as free, so it reports nothing
/// falsely. Of the waits that remain it picks one that is itself in a cycle, and that one gets
/// `would_deadlock`.
///
/// A first round assumes the worst of every queue and takes no lane's lock. Only the waits that
/// survive it have their lanes inspected.
class DeadlockDetector {
 public:
  DeadlockDetector(Runtime& runtime, Lanes lanes, std::deque<Worker>& workers);

  /// Says when to check again.
  Nanos check(Nanos time) noexcept;

 private:
  /// What is known of a wait's target. It starts out as the worst case.
  struct Target {
    bool is_queued = true;  ///< And it will not expire. For a wait for room: no room is on its way.
    bool needs_thread = true;
    bool needs_slots = true;
    int blocking_weight = 0;        ///< Of the entry that must get its slots first.
    std::int64_t ready_weight = 0;  ///< Of the lane's tasks that hold slots and lack a thread.
  };

  struct Wait {
    Worker* worker;
    BlockedWait* blocked;
    const Task* task;  ///< The one that is waiting, if others could wait for it.
    std::size_t lane;  ///< That task's.
    int slots;
    Target target{};
    bool is_stuck = true;
  };

  /// What the stuck waits keep from a lane.
  struct Held {
    int slots = 0;
    int own_workers = 0;
    int shared_workers = 0;
  };

  void pin_waits() noexcept;
  void find_stuck(bool with_timed) noexcept;
  void refine() noexcept;
  /// Says whether it freed any.
  bool free_what_can_end() noexcept;
  void count_held() noexcept;
  void inspect(Wait& wait) noexcept;
  void inspect_room(Wait& wait) noexcept;
  void inspect_entry(Wait& wait, Task& entry, bool is_pending) noexcept;
  bool is_blocked_fairly(const Wait& waiter, Task& entry) noexcept;
  bool end_one_cycle() noexcept;

  [[nodiscard]] bool can_end(const Wait& wait) const noexcept;
  [[nodiscard]] bool awaits_stuck_task(const Wait& wait) const noexcept;
  [[nodiscard]] bool lacks_threads(LaneState& lane) const noexcept;
  [[nodiscard]] bool lacks_slots(const Wait& wait) const noexcept;
  [[nodiscard]] bool depends_on(const Wait& wait, const Wait& other) const noexcept;

  Runtime& runtime_;
  std::deque<Worker>& workers_;
  // These have room for every worker, so that a check allocates nothing.
  std::vector<Wait> waits_;  // Sorted by `task`.
  std::vector<Wait*> unvisited_;
  std::vector<Wait*> to_visit_;
  std::vector<const DetailedControl*> stuck_in_lane_;
  std::vector<Held> held_;  // For each lane.
  int held_shared_workers_ = 0;
};

}  // namespace bulkhead::detail
