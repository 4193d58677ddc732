#pragma once

#include "platform/sync.hpp"

#include <span>
#include <vector>

namespace bulkhead::detail {

/// Promises what ConcurrentQueue does: a push releases and a pop acquires.
template <class T>
class Channel {
 public:
  struct Consumer {};

  bool push(T* item) noexcept {
    items_.push_back(item);
    pushed_.fetch_add(1, releasing);
    return true;
  }

  std::size_t pop(Consumer& /*consumer*/, std::span<T*> items) noexcept {
    if (pushed_.load(acquiring) == popped_) {
      return 0;
    }
    items.front() = items_[popped_++];
    return 1;
  }

 private:
  std::vector<T*> items_;
  Atomic<std::size_t> pushed_;
  std::size_t popped_ = 0;
};

}  // namespace bulkhead::detail
