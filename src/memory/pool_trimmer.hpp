#pragma once

#include "platform/clock.hpp"

#include <cstddef>
#include <span>

namespace bulkhead::detail {

class Slab;

/// Gives the record pool's unused pages back to the system, on an executor's timer thread.
///
/// Nothing happens while the pool is small. Once it is large, a thread that returns records to it
/// asks the oldest attached trimmer for a pass. A pass empties the depot into the slabs, and
/// releases a slab's free pages if none has become free since the previous pass. So a page that a
/// steady stream needs is never released, and passes end soon after the frees do.
///
/// With no trimmer attached no stream can need the pages, so whoever frees a page releases it.
class PoolTrimmer {
 public:
  /// The time between passes, and so the least time for which a released page has been free.
  static constexpr Nanos interval = second;
  /// The most that a pool may hold and still be small.
  static constexpr std::size_t allowance = std::size_t{4} << 20;

  PoolTrimmer() = default;
  PoolTrimmer(const PoolTrimmer&) = delete;
  PoolTrimmer& operator=(const PoolTrimmer&) = delete;

  /// From now on any thread may call `schedule_trim`.
  void attach() noexcept;
  /// On return no thread is in `schedule_trim`. The last trimmer to go releases every free page of
  /// a large pool. It does nothing unless this trimmer was attached in this process.
  void detach() noexcept;

  /// Does one step of a pass, which is at most one slab's release, and returns when to call again,
  /// or `never`. Only one thread may call it.
  Nanos trim(Nanos time) noexcept;

  static bool pool_is_large() noexcept;
  /// Returns free records of one size to the pool, and sees that their pages are released in time.
  static void recycle(std::span<void*> records, std::size_t lines) noexcept;

 protected:
  ~PoolTrimmer();

 private:
  /// Has `trim` called by `due`. It must be lock-free, and must not allocate or free a record.
  virtual void schedule_trim(Nanos due) noexcept = 0;

  static void request_pass() noexcept;
  static void on_fork_in_child() noexcept;
  static const int fork_handler;

  PoolTrimmer* younger_ = nullptr;  // The next attached trimmer. Guarded by the list's mutex.

  // The progress of a pass.
  bool in_pass_ = false;
  std::size_t next_lines_ = 0;
  Slab* next_slab_ = nullptr;
  bool needs_another_pass_ = false;
};

}  // namespace bulkhead::detail
