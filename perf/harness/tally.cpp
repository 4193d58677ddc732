#include "harness/tally.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <thread>

namespace perf {

// Several times the cost of a wake-up, so that sleeping adds little to any burst.
constexpr std::chrono::microseconds yield_limit{200};

void Tally::expect(std::size_t tasks, std::size_t last) {
  expected_ += tasks;
  awaited_ += static_cast<std::uint32_t>(last);
}

void Tally::wait() {
  const auto sleep_at = Clock::now() + yield_limit;
  while (awaited_ != 0 && Clock::now() < sleep_at) {
    std::this_thread::yield();
  }
  if (awaited_ != 0) {
    for (std::uint32_t seen = awaited_ |= asleep; seen != asleep; seen = awaited_) {
      syscall(SYS_futex, &awaited_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    }
    awaited_ = 0;
  }
  while (counted() < expected_) {
    std::this_thread::yield();
  }
  require(counted() == expected_, "a task ran twice");
}

void Tally::enrol() {
  static std::mutex mutex;
  static std::set<std::size_t> taken;
  struct Enrolment {
    Enrolment() {
      const std::lock_guard lock(mutex);
      for (this_worker = 0; !taken.insert(this_worker).second;) {
        ++this_worker;
      }
      require(this_worker < max_workers, "too many workers for a tally");
      enrolled = *taken.rbegin() + 1;
    }
    ~Enrolment() {
      const std::lock_guard lock(mutex);
      taken.erase(this_worker);
      enrolled = taken.empty() ? 0 : *taken.rbegin() + 1;
    }
  };
  thread_local const Enrolment enrolment;
}

void Tally::count_down() {
  if (--awaited_ == asleep) {
    syscall(SYS_futex, &awaited_, FUTEX_WAKE_PRIVATE, 1);
  }
}

std::uint64_t Tally::counted() const {
  std::uint64_t sum = 0;
  for (std::size_t worker = 0, end = enrolled; worker < end; ++worker) {
    sum += counts_[worker].value.load(std::memory_order_acquire);
  }
  return sum;
}

}  // namespace perf
