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
#include <optional>
#include <span>

namespace bulkhead::detail {

/// Hands pointers between threads through a ConcurrentQueue, in no order across producers.
///
/// It always uses tokens, because the queue never reuses the state of a tokenless thread.
/// ThreadSanitizer cannot follow the queue's fences, so it is blind to the queue's insides and is
/// told of one ordering for each item: from its push to its pop.
template <class T, class Traits = moodycamel::ConcurrentQueueDefaultTraits>
class Channel {
 public:
  /// Each starts empty, and serves one channel and one thread at a time.
  using Producer = std::optional<moodycamel::ProducerToken>;
  using Consumer = std::optional<moodycamel::ConsumerToken>;

  /// False, with nothing pushed, if memory ran out.
  [[nodiscard]] bool push(Producer& producer, std::span<T* const> items) noexcept {
    for (const T* item : items) {
      tsan::release(item);
    }
    const tsan::Blind blind;
    if (!producer || !producer->valid()) {
      producer.emplace(queue_);
    }
    return producer->valid() && queue_.enqueue_bulk(*producer, items.data(), items.size());
  }

  /// For a thread that keeps no token: it borrows an idle one.
  [[nodiscard]] bool push(T* item) noexcept {
    Producer borrowed;
    const bool pushed = push(borrowed, {&item, 1});
    const tsan::Blind blind;
    borrowed.reset();
    return pushed;
  }

  /// Returns how many it wrote to `items`. With several consumers it may miss some.
  std::size_t pop(Consumer& consumer, std::span<T*> items) noexcept {
    std::size_t count = 0;
    {
      const tsan::Blind blind;
      if (!consumer) {
        consumer.emplace(queue_);
      }
      count = queue_.try_dequeue_bulk(*consumer, items.data(), items.size());
    }
    for (const T* item : items.first(count)) {
      tsan::acquire(item);
    }
    return count;
  }

 private:
  moodycamel::ConcurrentQueue<T*, Traits> queue_{0};
};

}  // namespace bulkhead::detail
