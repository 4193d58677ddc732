#include "parallel_loop.hpp"

#include <tbb/parallel_for.h>

#include <mutex>

namespace bulkhead::test {

// oneTBB hands pieces between threads inside its own library, where ThreadSanitizer cannot see.
// So this one file is built without it, and a mutex, which it does see, shows it what the loop
// guarantees: the pieces come after the call and before the return. `body` is still checked.
void parallel_loop(int pieces, const std::function<void()>& body) {
  static std::mutex edge;
  const auto synchronize = [] { const std::lock_guard lock(edge); };
  synchronize();
  tbb::parallel_for(
      0, pieces,
      [&](int) {
        synchronize();
        body();
        synchronize();
      },
      tbb::simple_partitioner());
  synchronize();
}

}  // namespace bulkhead::test
