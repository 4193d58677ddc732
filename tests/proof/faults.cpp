#include "faults.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace bulkhead::test {
namespace {

// All are relaxed, so as to hide no race from ThreadSanitizer.
constexpr auto unordered = std::memory_order_relaxed;
std::atomic<bool> is_short = false;
std::atomic<Resource> scarce;
std::atomic<bool> fails_repeatedly;
std::atomic<int> requests_to_go;
std::atomic<std::int64_t> blocks;

bool must_fail(Resource resource) {
  costs_here.allocations += resource == Resource::heap ? 1 : 0;
  if (!is_short.load(unordered) || scarce.load(unordered) != resource) {
    return false;
  }
  const int to_go = requests_to_go.fetch_sub(1, unordered);
  return to_go == 0 || (to_go < 0 && fails_repeatedly.load(unordered));
}

void* take_block(std::size_t size, std::size_t alignment) noexcept {
  void* block = nullptr;
  if (must_fail(Resource::heap) || posix_memalign(&block, alignment, size) != 0) {
    return nullptr;
  }
  blocks.fetch_add(1, unordered);
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void give_block(void* block) noexcept {
  blocks.fetch_sub(block != nullptr ? 1 : 0, unordered);
  std::free(block);
}

void* ask_tbb(const char* symbol, std::size_t size) {
  return must_fail(Resource::tbb)
             ? throw std::bad_alloc()
             : reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_NEXT, symbol))(size);
}

}  // namespace

void begin_shortage(Resource resource, int first, bool lasts) {
  scarce = resource;
  fails_repeatedly = lasts;
  requests_to_go = first;
  is_short = true;
}

bool shortage_was_felt() { return requests_to_go < 0; }

bool end_shortage() {
  is_short = false;
  return shortage_was_felt();
}

std::int64_t live_blocks() { return blocks; }

}  // namespace bulkhead::test

namespace faults = bulkhead::test;

// Every form, because a sanitizer's own would not lead to these.
// NOLINTBEGIN(*-parameter-name)
void* operator new(std::size_t size) { return faults::or_throw(operator new(size, std::nothrow)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return faults::take_block(size, alignof(std::max_align_t));
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  return faults::or_throw(faults::take_block(size, static_cast<std::size_t>(alignment)));
}
void* operator new[](std::size_t size) { return operator new(size); }
void operator delete(void* block) noexcept { faults::give_block(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { faults::give_block(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  faults::give_block(block);
}
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  faults::give_block(block);
}
void operator delete[](void* block) noexcept { faults::give_block(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { faults::give_block(block); }
// NOLINTEND(*-parameter-name)

// oneTBB calls its own allocator through the dynamic linker, which finds these first.
#pragma GCC visibility push(default)
namespace tbb::detail::r1 {
void* allocate_memory(std::size_t size) {
  return faults::ask_tbb("_ZN3tbb6detail2r115allocate_memoryEm", size);
}
void* cache_aligned_allocate(std::size_t size) {
  return faults::ask_tbb("_ZN3tbb6detail2r122cache_aligned_allocateEm", size);
}
}  // namespace tbb::detail::r1
#pragma GCC visibility pop

// The linker sends this program's calls of these, and so the library's, here.
extern "C" {
decltype(malloc) __real_malloc;
decltype(mmap) __real_mmap;
decltype(pthread_create) __real_pthread_create;
decltype(pthread_mutex_lock) __real_pthread_mutex_lock;
long __real_syscall(long number, ...);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++faults::costs_here.locks;
  return __real_pthread_mutex_lock(mutex);
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  ++faults::costs_here.system_calls;
  return __real_syscall(number, a, b, c, d, e, f);
}

void* __wrap_malloc(std::size_t size) {
  return faults::must_fail(faults::Resource::heap) ? nullptr : __real_malloc(size);
}

void* __wrap_mmap(void* at, std::size_t size, int protection, int flags, int file, off_t offset) {
  return faults::must_fail(faults::Resource::mapping)
             ? MAP_FAILED
             : __real_mmap(at, size, protection, flags, file, offset);
}

int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                          void* argument) {
  return faults::must_fail(faults::Resource::thread)
             ? EAGAIN
             : __real_pthread_create(thread, attributes, body, argument);
}
}
