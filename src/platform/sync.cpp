#include "platform/sync.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace bulkhead::detail {

void futex_wait(const void* address, std::uint32_t expected, Nanos until) noexcept {
  // An absolute time, so that a signal cannot stretch the wait.
  const timespec limit{.tv_sec = until / second, .tv_nsec = until % second};
  syscall(SYS_futex, address, FUTEX_WAIT_BITSET_PRIVATE, expected,
          until == never ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(const void* address, int threads) noexcept {
  syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

void yield_cpu() noexcept { sched_yield(); }

int current_cpu() noexcept { return sched_getcpu(); }

}  // namespace bulkhead::detail
