#pragma once

#include "platform/sync.hpp"
#include "platform/versioned.hpp"

#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// The base of what goes on a `LockFreeStack`. It must never be freed, because a thread may read a
/// node that another has popped.
class StackNode {
  template <class Node>
  friend class LockFreeStack;

  Atomic<StackNode*> below_;
};

/// Treiber's stack, with a version against ABA.
///
/// A ConcurrentQueue was rejected. Each of its producers keeps the blocks of its own peak, and
/// reuses none for as long as one consumer stands still in the middle of a dequeue.
template <class Node>
class LockFreeStack {
 public:
  void push(Node& node) noexcept {
    tsan::release(&node);
    Pair old{};
    do {
      old = read_versioned(top_);
      node.below_.store(node_at(old.first), relaxed);
    } while (!replace(old, &node));
  }

  /// Null if the stack is empty.
  Node* pop() noexcept {
    for (;;) {
      const Pair old = read_versioned(top_);
      Node* node = node_at(old.first);
      if (node == nullptr) {
        return nullptr;
      }
      tsan::acquire(node);  // For the read of its link. The second is for a push since then.
      if (replace(old, node->below_.load(relaxed))) {
        tsan::acquire(node);
        return node;
      }
    }
  }

  /// The top node or null. Another thread may pop it at any moment.
  [[nodiscard]] Node* peek() const noexcept {
    Node* node = node_at(top_.first());
    if (node != nullptr) {
      tsan::acquire(node);
    }
    return node;
  }

 private:
  static Node* node_at(std::uint64_t address) noexcept {
    return static_cast<Node*>(std::bit_cast<StackNode*>(address));
  }

  bool replace(Pair old, StackNode* top) noexcept {
    return top_.compare_exchange(old, {std::bit_cast<std::uint64_t>(top), old.second + 1});
  }

  AtomicPair top_{};  // The top node, and how often it has changed.
};

}  // namespace bulkhead::detail
