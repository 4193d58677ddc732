#pragma once

#include "platform/tsan.hpp"

// The queue's fences are what `tsan::Blind` below is for.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#include <concurrentqueue.h>
#include <atomic>
#pragma GCC diagnostic pop

#include <cstddef>
#include <span>

namespace bulkhead::detail {

/// Hands pointers between threads through a ConcurrentQueue, in no order across producers.
///
/// It always uses tokens, because the queue never reuses the state of a tokenless thread.
/// ThreadSanitizer cannot follow the queue's fences, so it is blind to the queue's insides and is
/// told of one ordering for each item: from its push to its pop.
template <class T>
class Channel {
 public:
  /// False, with nothing pushed, if memory ran out.
  [[nodiscard]] bool push(T* item) noexcept {
    tsan::release(item);
    const tsan::Blind blind;
    const moodycamel::ProducerToken borrowed(queue_);
    return borrowed.valid() && queue_.enqueue(borrowed, item);
  }

  /// For one thread at a time. Returns how many it wrote to `items`.
  std::size_t pop(std::span<T*> items) noexcept {
    std::size_t count = 0;
    {
      const tsan::Blind blind;
      count = queue_.try_dequeue_bulk(consumer_, items.data(), items.size());
    }
    for (const T* item : items.first(count)) {
      tsan::acquire(item);
    }
    return count;
  }

 private:
  moodycamel::ConcurrentQueue<T*> queue_{0};
  moodycamel::ConsumerToken consumer_{queue_};
};

}  // namespace bulkhead::detail
