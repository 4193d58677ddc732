#include "memory/thread_context.hpp"

#include "memory/pages.hpp"
#include "memory/pool_trimmer.hpp"

#include <pthread.h>

#include <cassert>
#include <memory>

namespace bulkhead::detail {
namespace {

constinit Atomic<std::size_t> threads_seen;

// The pthread key plus one, or 0 before it exists. A thread_local's destructor would run only once,
// but later destructors may still submit tasks, and a key that is set again is destroyed again.
constinit Atomic<pthread_key_t> exit_key;

bool call_at_exit(void (*on_exit)(void*), void* context) noexcept {
  pthread_key_t key = exit_key.load();
  if (key == 0) {
    pthread_key_t fresh = 0;
    if (pthread_key_create(&fresh, on_exit) != 0) {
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

// Not inlined, so that `allocate_record` has no registers to save.
[[gnu::noinline]] void* allocate_after_refill(std::size_t lines) {
  RecordCache& cache = ThreadContext::get().cache(lines);
  if (cache.empty()) {
    cache.refill(lines);
  }
  return cache.take(lines);
}

}  // namespace

ThreadContext* ThreadContext::adopt() noexcept {
  assert(existing() == nullptr);
  ThreadContext* context = newest.load();
  while (context != nullptr && !context->try_claim()) {
    context = context->older_;
  }
  context = context != nullptr ? context : create();
  if (context == nullptr) {
    return nullptr;
  }
  if (!call_at_exit(&on_thread_exit, context)) {
    context->state_.store(State::unowned);
    return nullptr;
  }
  context->next_partition_ = threads_seen.fetch_add(1, relaxed);
  return current = context;
}

ThreadContext* ThreadContext::create() noexcept {
  void* memory = map_pages(sizeof(ThreadContext));
  if (memory == nullptr) {
    return nullptr;
  }
  auto* context = new (memory) ThreadContext;
  context->random_ = static_cast<std::uint32_t>(now()) | 1;
  while (!newest.compare_exchange(context->older_, context)) {
  }
  return context;
}

bool ThreadContext::try_claim() noexcept {
  State state = state_.load(relaxed);
  if (state == State::owned || !state_.compare_exchange(state, State::owned)) {
    return false;
  }
  if (state == State::orphaned) {
    std::construct_at(&caches_);
  }
  return true;
}

void ThreadContext::trim_caches() noexcept {
  if (ThreadContext* context = existing(); context != nullptr && PoolTrimmer::pool_is_large()) {
    for (std::size_t lines = 1; lines <= max_record_lines; ++lines) {
      context->cache(lines).flush(lines);
    }
  }
}

void ThreadContext::on_thread_exit(void* context) noexcept {
  auto& self = *static_cast<ThreadContext*>(context);
  assert(self.state_.load(relaxed) == State::owned);
  assert(self.hazard_.load(relaxed) == nullptr);
  trim_caches();
  current = nullptr;
  self.state_.store(State::unowned);
}

// Only the calling thread exists in the child. The caches are reset later, by `try_claim`, so that
// a child that goes on to `exec` copies few pages.
void ThreadContext::on_fork_in_child() noexcept {
  for (ThreadContext* context = newest.load(); context != nullptr; context = context->older_) {
    if (context != existing() && context->state_.load() == State::owned) {
      context->hazard_.store(nullptr);
      context->state_.store(State::orphaned);
    }
  }
  hazards_without_context.store(0);
}

// Registered at load time, because `pthread_atfork` takes a lock and submitting must not.
const int ThreadContext::fork_handler = pthread_atfork(nullptr, nullptr, &on_fork_in_child);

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
    RecordCache::put_uncached(record, lines);
  }
}

}  // namespace bulkhead::detail
