#include "platform/scheduling.hpp"

#include "platform/cpus.hpp"

#include <pthread.h>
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

constinit thread_local bool has_own_slice = false;

// The kernel's reset-on-fork flag would do this for threads too. But only a privileged thread may
// clear that flag, and a plain `sched_setscheduler` from a task tries to, and so would fail.
[[gnu::constructor]] void reset_slice_on_fork() noexcept {
  pthread_atfork(nullptr, nullptr, [] {
    if (has_own_slice) {
      set_slice(0);
    }
  });
}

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
  // A kernel with settable slices reports the current one.
  if (!read(attributes) || attributes.runtime == 0 || attributes.policy != SCHED_OTHER) {
    return false;
  }
  attributes.size = sizeof(attributes);
  attributes.runtime = static_cast<std::uint64_t>(slice);
  has_own_slice = slice != 0;
  return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

Nanos thread_cpu_time() noexcept { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void enter_idle_class(const std::string& lane) {
  // The idle class keeps the slice that a thread had before. The longest one puts it behind every
  // other thread that may run, where with an ordinary one it is sometimes picked first.
  constexpr Nanos longest_slice = 100 * millisecond;
  set_slice(longest_slice);
  const sched_param no_priority{};
  if (sched_setscheduler(0, SCHED_IDLE, &no_priority) != 0) {
    refuse(errno, lane, "cpu = background");
  }
}

void set_affinity(std::span<const int> cpus, const std::string& lane) {
  CpuSet wanted;
  for (const int cpu : cpus) {
    wanted.add(cpu);
  }
  // The kernel reports no error for CPUs that it leaves out of the mask.
  const bool applied = wanted.apply();
  const CpuSet granted = CpuSet::of_this_thread();
  for (const int cpu : cpus) {
    if (!applied || !granted.contains(cpu)) {
      refuse(EINVAL, lane, "CPU " + std::to_string(cpu) + " in affinity");
    }
  }
}

}  // namespace bulkhead::detail
