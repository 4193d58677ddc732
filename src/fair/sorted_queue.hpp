#pragma once

#include <utility>

namespace bulkhead::detail {

/// The links of a node in a `SortedQueue`.
template <class Node>
struct SortedLinks {
  Node* before = nullptr;  // In the heap, its left sibling or else its parent.
  Node* after = nullptr;   // In the heap, its right sibling.
  Node* child = nullptr;
};

/// An intrusive priority queue that never allocates. `Node` has `SortedLinks<Node> links`, a flag
/// `is_in_heap` and `bool goes_before(const Node&)`.
///
/// Nodes mostly arrive in order, and those go on a list, in constant time. The others go in a
/// pairing heap, in logarithmic time, amortized.
template <class Node>
class SortedQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr && root_ == nullptr; }

  /// Null if it is empty.
  [[nodiscard]] Node* front() const noexcept {
    return root_ != nullptr && (first_ == nullptr || root_->goes_before(*first_)) ? root_ : first_;
  }

  /// `is_outlier` keeps a node off the list, where later nodes would not sort after it.
  void push(Node& node, bool is_outlier = false) noexcept {
    node.links = {};
    node.is_in_heap = is_outlier || (last_ != nullptr && node.goes_before(*last_));
    if (node.is_in_heap) {
      root_ = meld(root_, &node);
    } else {
      node.links.before = last_;
      (last_ != nullptr ? last_->links.after : first_) = &node;
      last_ = &node;
    }
  }

  void remove(Node& node) noexcept {
    const SortedLinks<Node> links = node.links;
    if (!node.is_in_heap) {
      (links.before != nullptr ? links.before->links.after : first_) = links.after;
      (links.after != nullptr ? links.after->links.before : last_) = links.before;
      return;
    }
    if (&node == root_) {
      root_ = nullptr;
    } else {
      SortedLinks<Node>& before = links.before->links;
      (before.child == &node ? before.child : before.after) = links.after;
      if (links.after != nullptr) {
        links.after->links.before = links.before;
      }
    }
    root_ = meld(root_, meld_siblings(links.child));
  }

 private:
  // Both are roots, or null.
  static Node* meld(Node* one, Node* other) noexcept {
    if (one == nullptr || other == nullptr) {
      return one != nullptr ? one : other;
    }
    if (other->goes_before(*one)) {
      std::swap(one, other);
    }
    other->links.before = one;
    other->links.after = std::exchange(one->links.child, other);
    if (other->links.after != nullptr) {
      other->links.after->links.before = other;
    }
    return one;
  }

  static Node* detach_first(Node*& siblings) noexcept {
    Node* node = siblings;
    if (node != nullptr) {
      siblings = std::exchange(node->links.after, nullptr);
      node->links.before = nullptr;
    }
    return node;
  }

  // In pairs from the left, and then those pairs from the right.
  static Node* meld_siblings(Node* siblings) noexcept {
    Node* pairs = nullptr;
    while (Node* left = detach_first(siblings)) {
      Node* pair = meld(left, detach_first(siblings));
      pair->links.after = std::exchange(pairs, pair);
    }
    Node* root = nullptr;
    while (Node* pair = detach_first(pairs)) {
      root = meld(root, pair);
    }
    return root;
  }

  Node* first_ = nullptr;
  Node* last_ = nullptr;
  Node* root_ = nullptr;
};

}  // namespace bulkhead::detail
