#pragma once

#include <functional>

namespace bulkhead::test {

/// Calls `body` that many times in a `tbb::parallel_for`, each as a piece that a thread may steal.
void parallel_loop(int pieces, const std::function<void()>& body);

}  // namespace bulkhead::test
