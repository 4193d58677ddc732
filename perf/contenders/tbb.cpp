#include "contenders/by_hand.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <new>
#include <numeric>

namespace perf {
namespace {

/// No slot is kept for a submitter, so all go to workers.
class Arena {
 public:
  Arena(int workers, const Layout& /*layout*/) : arena_(workers, 0) { arena_.initialize(); }

  template <class F>
  void post(std::size_t /*submitter*/, F&& fn) {
    arena_.enqueue(std::forward<F>(fn));
  }

 private:
  tbb::task_arena arena_;
};

/// Raises oneTBB's stock of threads, by default one less than the cores, to what the arenas need.
class WorkerStock {
 public:
  explicit WorkerStock(const Layout& layout)
      : limit_(tbb::global_control::max_allowed_parallelism,
               std::accumulate(layout.workers.begin(), layout.workers.end(), 1)) {}
  ~WorkerStock() { tbb::finalize(scheduler_, std::nothrow); }

 private:
  tbb::global_control limit_;
  tbb::task_scheduler_handle scheduler_{tbb::attach()};
};

}  // namespace

Contender tbb_peer() { return contender<ByHand<Arena, WorkerStock>>("tbb"); }

}  // namespace perf
