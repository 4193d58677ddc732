#include "platform/scheduling.hpp"

#include "platform/cpus.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace bulkhead::detail {
namespace {

// The kernel's `sched_attr`, which glibc declares only from 2.41.
struct SchedulingAttributes {
  std::uint32_t size = sizeof(SchedulingAttributes);
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t runtime = 0;
  std::uint64_t deadline = 0;
  std::uint64_t period = 0;
};

constexpr std::uint64_t reset_on_fork = 1;

bool read(SchedulingAttributes& attributes) noexcept {
  return syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0;
}

[[noreturn]] void refuse(int error, const std::string& lane, const std::string& setting) {
  throw std::system_error(error, std::generic_category(),
                          "bulkhead: lane '" + lane + "': the system refuses " + setting);
}

}  // namespace

bool set_slice(Nanos slice) noexcept {
  SchedulingAttributes attributes;
  // A kernel with settable slices reports the current one. `reset_on_fork` would take a raised
  // priority away from the thread's children.
  if (!read(attributes) || attributes.runtime == 0 || attributes.policy != SCHED_OTHER ||
      attributes.nice < 0) {
    return false;
  }
  attributes.size = sizeof(attributes);
  attributes.flags = reset_on_fork;
  attributes.runtime = static_cast<std::uint64_t>(slice);
  return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

Nanos thread_cpu_time() noexcept { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void enter_idle_class(const std::string& lane) {
  // The idle class keeps the slice that a thread had before. The longest one puts it behind every
  // other thread that may run, where with an ordinary one it is sometimes picked first.
  constexpr Nanos longest_slice = 100 * millisecond;
  const int flags = set_slice(longest_slice) ? SCHED_RESET_ON_FORK : 0;  // It cannot be unset.
  const sched_param no_priority{};
  if (sched_setscheduler(0, SCHED_IDLE | flags, &no_priority) != 0) {
    refuse(errno, lane, "cpu = background");
  }
}

void set_affinity(std::span<const int> cpus, const std::string& lane) {
  CpuSet wanted;
  for (const int cpu : cpus) {
    wanted.add(cpu);
  }
  // The kernel leaves out, in silence, the CPUs that it will not give.
  const bool applied = wanted.apply();
  const CpuSet granted = CpuSet::of_this_thread();
  for (const int cpu : cpus) {
    if (!applied || !granted.contains(cpu)) {
      refuse(EINVAL, lane, "CPU " + std::to_string(cpu) + " in affinity");
    }
  }
}

}  // namespace bulkhead::detail
