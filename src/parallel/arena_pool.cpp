#include "parallel/arena_pool.hpp"

#include "platform/fork_guard.hpp"
#include "platform/tsan.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

// oneTBB's allocator reuses memory across threads, unseen by ThreadSanitizer. So the sanitizer is
// blind to the calls in which oneTBB only allocates or frees, and to no call that runs a task.
namespace bulkhead::detail {

class TbbArena : public tbb::task_arena {
 public:
  using tbb::task_arena::task_arena;
};

namespace {

constinit std::atomic<std::int64_t> tbb_arrivals = 0;

// A barrier with a time limit. The threads of oneTBB's that do not come are busy elsewhere. It owns
// no memory, because oneTBB may never run or destroy the copies that it holds.
class Rendezvous {
 public:
  explicit Rendezvous(int threads) : goal_(tbb_arrivals + threads) {}

  void wait() const {
    while (tbb_arrivals < goal_ && std::chrono::steady_clock::now() < until_) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

 private:
  std::chrono::steady_clock::time_point until_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  std::int64_t goal_;
};

}  // namespace

ArenaPool::ArenaPool() = default;

ArenaPool::~ArenaPool() { clear(); }

void ArenaPool::attach_thread() {
  const ForkGuard guard;
  {
    const tsan::Blind blind;
    tbb::task_arena(1, 1).initialize();
  }
  keep(std::make_unique<TbbArena>(tbb::task_arena::attach()));
}

TbbArena& ArenaPool::make(int slots) {
  const ForkGuard guard;
  auto arena = std::make_unique<TbbArena>(slots, slots);
  {
    const tsan::Blind blind;
    arena->initialize();
  }
  return keep(std::move(arena));
}

TbbArena& ArenaPool::keep(std::unique_ptr<TbbArena> arena) {
  const std::lock_guard lock(mutex_);
  return *arenas_.emplace_back(std::move(arena));
}

void ArenaPool::start_tbb_threads() {
  const ForkGuard guard;
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_tbb_threads_, true)) {
    return;
  }
  const auto limit = static_cast<int>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
  const int threads = std::max(limit - 1, 1);  // Enqueued work gets one even with a limit of 1.
  const Rendezvous rendezvous(threads);
  {
    const tsan::Blind blind;
    tbb::task_arena arena(limit);
    for (int thread = 0; thread < threads; ++thread) {
      arena.enqueue([rendezvous] {
        const tsan::Blind handed_over;
        ++tbb_arrivals;
        rendezvous.wait();
      });
    }
  }
  rendezvous.wait();
}

void ArenaPool::clear() noexcept {
  const ForkGuard guard;
  const tsan::Blind blind;
  while (!arenas_.empty()) {
    arenas_.pop_back();
  }
}

void execute_in(TbbArena& arena, const std::function<void()>& body) { arena.execute(body); }

}  // namespace bulkhead::detail
