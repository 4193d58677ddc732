#ifdef BULKHEAD_PERF_FOLLY

#include "contenders/by_hand.hpp"

#include <folly/executors/CPUThreadPoolExecutor.h>

namespace perf {
namespace {

/// Its default queue. The least and the most threads are equal, so none starts or ends later.
class FollyPool {
 public:
  FollyPool(int workers, const Layout& /*layout*/)
      : executor_(std::pair<std::size_t, std::size_t>(workers, workers)) {}

  template <class F>
  void post(std::size_t /*submitter*/, F&& fn) {
    executor_.add(std::forward<F>(fn));
  }

 private:
  folly::CPUThreadPoolExecutor executor_;
};

}  // namespace

Contender folly_peer() { return contender<ByHand<FollyPool>>("folly"); }

}  // namespace perf

#endif
