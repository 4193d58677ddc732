#include "contenders/contender.hpp"

#include <future>

namespace perf {

int Pools::increment(int value) {
  std::promise<int> promise;
  std::future<int> result = promise.get_future();
  // The task takes the promise over, because the caller may leave before `set_value` returns.
  post(0, [&promise, value] { std::promise<int>(std::move(promise)).set_value(value + 1); });
  return result.get();
}

std::vector<Contender> contenders() {
  std::vector<Contender> all{ours(), moodycamel_peer(), tbb_peer(), asio_peer(), mutex_peer()};
#ifdef BULKHEAD_PERF_FOLLY
  all.push_back(folly_peer());
#endif
#ifdef BULKHEAD_PERF_TASKFLOW
  all.push_back(taskflow_peer());
#endif
  return all;
}

}  // namespace perf
