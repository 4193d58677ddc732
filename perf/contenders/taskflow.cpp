#ifdef BULKHEAD_PERF_TASKFLOW

#include "contenders/by_hand.hpp"

#include <taskflow/taskflow.hpp>

namespace perf {
namespace {

class TaskflowPool {
 public:
  TaskflowPool(int workers, const Layout& /*layout*/) : executor_(workers) {}

  template <class F>
  void post(std::size_t /*submitter*/, F&& fn) {
    executor_.silent_async(std::forward<F>(fn));
  }

 private:
  tf::Executor executor_;
};

}  // namespace

Contender taskflow_peer() { return contender<ByHand<TaskflowPool>>("taskflow"); }

}  // namespace perf

#endif
