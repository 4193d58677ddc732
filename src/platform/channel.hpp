#pragma once

#include "platform/sync.hpp"
#include "platform/tsan.hpp"

// The queue's fences are what `tsan::Blind` below is for.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#include <concurrentqueue.h>
#include <atomic>
#pragma GCC diagnostic pop

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <thread>
#include <utility>

namespace bulkhead::detail {

/// Passes pointers between threads through a ConcurrentQueue. A push into reserved room cannot
/// fail.
///
/// A ConcurrentQueue is one subqueue for each producer token. Tokens here belong to the channel and
/// not to threads: a push borrows the first one that is free and has room. So threads that come and
/// go cost no memory, and a thread that is preempted in a push holds up no other.
///
/// ThreadSanitizer cannot follow the queue's fences, so it is blind to the queue's insides and is
/// told of one ordering for each item: from its push to its pop.
template <class T>
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() {
    for (Producer* producer = newest_.load(); producer != nullptr;) {
      delete std::exchange(producer, producer->older);
    }
  }

  /// Makes room for `count` items at once. Thread-safe. Throws `std::bad_alloc`.
  void reserve(std::size_t count) {
    for (std::size_t capacity = 0; (capacity = reserved_.load()) < count;) {
      const std::size_t more = std::max(capacity, least_capacity);
      if (!add_producer(more)) {
        throw std::bad_alloc();
      }
      reserved_.fetch_add(more);
    }
  }

  /// Thread-safe. The caller must have reserved room for this item and all others not yet popped.
  void push(T* item) noexcept {
    tsan::release(item);
    // This fails only while other threads have borrowed every token that has room. A new token
    // saves waiting for them. It takes an eighth of the reserve, so that a few are always enough.
    while (!try_push(item)) {
      if (!add_producer(std::max(reserved_.load() / 8, least_capacity))) {
        std::this_thread::yield();
      }
    }
  }

  /// Pops every item whose push has returned, and gives it to `visit(item, starts_run)`. A run is
  /// the items of one token, in the order of their pushes. For one thread at a time.
  template <class Visit>
  void pop_all(Visit visit) noexcept {
    Buffer buffer;
    for (Producer* producer = newest_.load(); producer != nullptr; producer = producer->older) {
      bool starts_run = true;
      for (std::size_t count = buffer.size(); count == buffer.size();) {
        count = pop(*producer, buffer);
        for (T* item : std::span(buffer).first(count)) {
          tsan::acquire(item);
          visit(*item, std::exchange(starts_run, false));
        }
      }
    }
  }

 private:
  struct Traits : moodycamel::ConcurrentQueueDefaultTraits {
    // NOLINTNEXTLINE(readability-identifier-naming): zero forbids pushes without a token.
    static constexpr std::size_t INITIAL_IMPLICIT_PRODUCER_HASH_SIZE = 0;

    // The rest of the library allocates with `new`, which a program may replace.
    static void* malloc(std::size_t size) { return ::operator new(size, std::nothrow); }
    static void free(void* memory) { ::operator delete(memory); }
  };
  using Queue = moodycamel::ConcurrentQueue<T*, Traits>;
  using Buffer = std::array<T*, 128>;

  struct Producer {
    explicit Producer(Queue& queue) : token(queue) {}

    moodycamel::ProducerToken token;
    Producer* older = nullptr;
    alignas(cache_line) Atomic<bool> borrowed;
  };

  static constexpr std::size_t least_capacity = 128;

  bool try_push(T* item) noexcept {
    for (Producer* producer = newest_.load(); producer != nullptr; producer = producer->older) {
      if (producer->borrowed.load(relaxed) || producer->borrowed.exchange(true)) {
        continue;
      }
      bool pushed = false;
      {
        const tsan::Blind blind;
        pushed = queue_.try_enqueue(producer->token, item);
      }
      producer->borrowed.store(false, releasing);  // Pairs with the exchange above.
      if (pushed) {
        return true;
      }
    }
    return false;
  }

  std::size_t pop(Producer& producer, Buffer& buffer) noexcept {
    const tsan::Blind blind;
    return queue_.try_dequeue_bulk_from_producer(producer.token, buffer.data(), buffer.size());
  }

  /// False if memory ran out.
  bool add_producer(std::size_t capacity) noexcept {
    Producer* producer = make_producer(capacity).release();
    if (producer == nullptr) {
      return false;
    }
    while (!newest_.compare_exchange(producer->older, producer)) {
    }
    return true;
  }

  /// A token keeps the blocks that it has used, so filling and emptying it is how to reserve them.
  std::unique_ptr<Producer> make_producer(std::size_t capacity) noexcept {
    const tsan::Blind blind;
    std::unique_ptr<Producer> producer(new (std::nothrow) Producer(queue_));
    if (producer == nullptr || !producer->token.valid()) {
      return nullptr;
    }
    // One block more, because a block that is partly popped cannot be reused yet.
    std::size_t missing = capacity + Traits::BLOCK_SIZE;
    while (missing > 0 && queue_.enqueue(producer->token, nullptr)) {
      --missing;
    }
    for (Buffer buffer; pop(*producer, buffer) > 0;) {
    }
    return missing == 0 ? std::move(producer) : nullptr;
  }

  Queue queue_{0};
  Atomic<Producer*> newest_;
  Atomic<std::size_t> reserved_;
};

}  // namespace bulkhead::detail
