#pragma once

namespace bulkhead::detail {

/// Makes `fork` wait for a scope in which this thread may hold a process-wide lock that has no fork
/// handler, as oneTBB's have none. A child would inherit such a lock held, and its first executor
/// would hang.
///
/// Guards nest, and do not exclude each other. `fork` waits for a second at most, because a guarded
/// thread may be starved, or may be waiting for a lock that another fork handler has taken.
class ForkGuard {
 public:
  ForkGuard() noexcept;
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

  /// Guards the rest of this thread's life, in which oneTBB frees its data for the thread.
  static void hold_until_thread_exit() noexcept;
};

}  // namespace bulkhead::detail
