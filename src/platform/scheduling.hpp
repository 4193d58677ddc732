#pragma once

#include "platform/clock.hpp"

#include <sys/prctl.h>

#include <span>
#include <string>

// How Linux schedules the calling thread. `lane` is for error messages.
namespace bulkhead::detail {

/// The shortest that Linux gives. A waking thread with a shorter slice preempts one with a longer.
inline constexpr Nanos short_slice = 100 * microsecond;

/// Zero is the system's own slice. False, and nothing changes, if the kernel is older than 6.12 or
/// the thread's policy is not `SCHED_OTHER`, as after a task has set another. A child of `fork`
/// gets the system's slice back. Threads and spawned processes inherit the thread's.
bool set_slice(Nanos slice) noexcept;

/// How late Linux may end the thread's sleeps, mostly 50 µs. Threads inherit their creator's.
inline Nanos timer_slack() noexcept { return prctl(PR_GET_TIMERSLACK); }
inline void set_timer_slack(Nanos slack) noexcept { prctl(PR_SET_TIMERSLACK, slack); }

/// Costs a system call.
Nanos thread_cpu_time() noexcept;

/// These throw `std::system_error`.
void enter_idle_class(const std::string& lane);
void set_affinity(std::span<const int> cpus, const std::string& lane);

}  // namespace bulkhead::detail
