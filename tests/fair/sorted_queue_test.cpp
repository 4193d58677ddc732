#include "fair/sorted_queue.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>
#include <utility>
#include <vector>

namespace bulkhead::test {
namespace {

struct SortedNode {
  [[nodiscard]] bool goes_before(const SortedNode& other) const { return order < other.order; }

  std::pair<std::size_t, std::size_t> order{};  // Its rank, and then its index.
  detail::SortedLinks<SortedNode> links;
  bool is_in_heap = false;
};

TEST(SortedQueue, AgreesWithASet) {
  for (const std::size_t jitter : {1, 20, 100'000}) {
    std::mt19937 random(jitter);
    std::vector<SortedNode> nodes(200);
    detail::SortedQueue<SortedNode> queue;
    std::set<std::pair<std::size_t, std::size_t>> expected;
    for (std::size_t step = 1; step < 20'000; ++step) {
      const bool takes_front = !expected.empty() && random() % 4 == 0;
      const std::size_t index = takes_front ? expected.begin()->second : random() % nodes.size();
      SortedNode& node = nodes[index];
      if (node.order.second == index && expected.erase(node.order) > 0) {
        queue.remove(node);
      } else {
        node.order = {step + random() % jitter, index};
        expected.insert(node.order);
        queue.push(node, random() % 8 == 0);
      }
      ASSERT_EQ(queue.empty(), expected.empty());
      ASSERT_EQ(queue.front(), expected.empty() ? nullptr : &nodes[expected.begin()->second]);
    }
  }
}

}  // namespace
}  // namespace bulkhead::test
