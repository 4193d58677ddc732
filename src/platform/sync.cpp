#include "platform/sync.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <thread>

namespace bulkhead::detail {
namespace {

constinit Atomic<bool> heavy_fences_work;

bool membarrier(membarrier_cmd command) noexcept {
  return syscall(SYS_membarrier, command, 0, 0) == 0;
}

}  // namespace

void enable_heavy_fences() noexcept {
  heavy_fences_work.store(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), relaxed);
}

bool has_heavy_fences() noexcept { return heavy_fences_work.load(relaxed); }

void heavy_fence() noexcept {
  if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A sandbox has closed since. Stores leave a CPU within microseconds, so outwait them.
    heavy_fences_work.store(false, relaxed);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void futex_wait(const void* address, std::uint32_t expected, Nanos until) noexcept {
  // An absolute time, so that a signal cannot stretch the wait.
  const timespec limit{.tv_sec = until / second, .tv_nsec = until % second};
  syscall(SYS_futex, address, FUTEX_WAIT_BITSET_PRIVATE, expected,
          until == never ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(const void* address, int threads) noexcept {
  syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

}  // namespace bulkhead::detail
