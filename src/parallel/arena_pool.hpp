#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace bulkhead::detail {

/// A `tbb::task_arena` that an `ArenaPool` owns.
class TbbArena;

/// Owns the oneTBB arenas of one executor's workers. Any thread may add one.
///
/// To free an arena, oneTBB searches a list of all arenas, newest first. Workers that freed their
/// own, in the order in which they happen to end, would take quadratic time. So the pool frees them
/// all, newest first. That includes the arena that oneTBB makes for each thread that calls it.
class ArenaPool {
 public:
  ArenaPool();
  ArenaPool(const ArenaPool&) = delete;
  ArenaPool& operator=(const ArenaPool&) = delete;
  ~ArenaPool();

  /// Makes the calling thread known to oneTBB. It comes before the thread's first `make`. Both
  /// throw if oneTBB has no memory.
  void attach_thread();
  /// All the arena's slots are reserved, so that spawned work draws none of oneTBB's own threads.
  /// Work in it gets the floating-point settings that the calling thread has now.
  TbbArena& make(int slots);

  /// Call it before a worker enters `SCHED_IDLE`. oneTBB starts its threads from whichever thread
  /// first has work for them, and they would inherit a policy that they could never leave. So this
  /// starts them all now, the first time that it is called.
  void start_tbb_threads();

  /// Once the workers are joined. The executor then no longer keeps `tbb::finalize` from working.
  void clear() noexcept;

 private:
  TbbArena& keep(std::unique_ptr<TbbArena> arena);

  std::mutex mutex_;
  bool has_tbb_threads_ = false;
  std::vector<std::unique_ptr<TbbArena>> arenas_;  // Oldest first.
};

/// Runs `body` on this thread, in a free slot of the arena.
void execute_in(TbbArena& arena, const std::function<void()>& body);

}  // namespace bulkhead::detail
