#pragma once

#include "platform/clock.hpp"

#include <span>
#include <string>

// How Linux schedules the calling thread. `lane` is for error messages.
namespace bulkhead::detail {

/// Well under the system's own, yet enough for a typical short task to end within one.
inline constexpr Nanos short_slice = 300 * microsecond;

/// Zero is the system's own slice. Threads and processes that it starts do not inherit it. False if
/// the kernel is older than 6.12, or if the thread has a policy or priority that this would upset.
bool set_slice(Nanos slice) noexcept;

/// A system call.
Nanos thread_cpu_time() noexcept;

/// These throw `std::system_error`.
void enter_idle_class(const std::string& lane);
void set_affinity(std::span<const int> cpus, const std::string& lane);

}  // namespace bulkhead::detail
