#include "memory/thread_context.hpp"

#include "memory/lasting.hpp"

#include <pthread.h>

#include <thread>

namespace bulkhead::detail {
namespace {

constinit Atomic<ThreadContext*> newest;

// A key and not a thread_local's destructor: other such destructors may still submit tasks, and a
// key that is set again gets its destructor called again. It holds the key plus one.
constinit Atomic<pthread_key_t> exit_key;

bool call_at_exit(void (*leave)(void*), void* context) noexcept {
  pthread_key_t key = exit_key.load();
  if (key == 0) {
    pthread_key_t fresh = 0;
    if (pthread_key_create(&fresh, leave) != 0) {
      return false;
    }
    if (exit_key.compare_exchange(key, fresh + 1)) {
      key = fresh + 1;
    } else {
      pthread_key_delete(fresh);
    }
  }
  return pthread_setspecific(key - 1, context) == 0;
}

// Apart, so that `allocate_record` has no registers to save.
[[gnu::noinline]] void* allocate_after_refill(std::size_t lines) {
  RecordCache& cache = ThreadContext::get().cache(lines);
  if (cache.empty()) {
    cache.refill(lines);
  }
  return cache.take(lines);
}

}  // namespace

ThreadContext* ThreadContext::adopt() noexcept {
  ThreadContext* context = newest.load();
  while (context != nullptr && (context->taken_.load(relaxed) || context->taken_.exchange(true))) {
    context = context->older_;
  }
  if (context == nullptr) {
    void* memory = allocate_lasting(sizeof(ThreadContext));
    if (memory == nullptr) {
      return nullptr;
    }
    context = new (memory) ThreadContext;
    context->random_ = static_cast<std::uint32_t>(now()) | 1;
    while (!newest.compare_exchange(context->older_, context)) {
    }
  }
  if (!call_at_exit(&leave, context)) {
    context->taken_.store(false);
    return nullptr;
  }
  return current = context;
}

void ThreadContext::leave(void* context) noexcept {
  current = nullptr;
  static_cast<ThreadContext*>(context)->taken_.store(false);
}

void Visit::wait_for_none(const void* executor) noexcept {
  for (ThreadContext* context = newest.load(); context != nullptr; context = context->older_) {
    while (context->visiting_.load(acquiring) == executor) {
      std::this_thread::yield();
    }
  }
  while (strangers.load() != 0) {
    std::this_thread::yield();
  }
}

void* allocate_record(std::size_t lines) {
  ThreadContext* context = ThreadContext::existing();
  if (context == nullptr || context->cache(lines).empty()) [[unlikely]] {
    return allocate_after_refill(lines);
  }
  return context->cache(lines).take(lines);
}

void free_record(void* record, std::size_t lines) noexcept {
  if (ThreadContext* context = ThreadContext::find()) {
    context->free(record, lines);
  } else {
    RecordCache::put_aside(record, lines);
  }
}

}  // namespace bulkhead::detail
