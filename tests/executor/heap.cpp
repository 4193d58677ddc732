#include "heap.hpp"

#include <bulkhead/detail/task.hpp>

#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstddef>

#include "support/sanitizers.hpp"

namespace {
thread_local std::int64_t allocations_here = 0;
std::atomic<std::int64_t> mapped = 0;
}  // namespace

// The names below belong to the linker, the sanitizers and glibc.
// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming, *-parameter-name)
extern "C" {
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* at, std::size_t size, int protection, int flags, int file, off_t offset) {
  mapped.fetch_add(static_cast<std::int64_t>(size), std::memory_order_relaxed);
  return __real_mmap(at, size, protection, flags, file, offset);
}

int __wrap_munmap(void* at, std::size_t size) {
  mapped.fetch_sub(static_cast<std::int64_t>(size), std::memory_order_relaxed);
  return __real_munmap(at, size);
}

#if BULKHEAD_TEST_TSAN || BULKHEAD_TEST_ASAN

std::size_t __sanitizer_get_current_allocated_bytes();
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, std::size_t),
                                              void (*)(const volatile void*));

#else

void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations_here;
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations_here;
  return __libc_memalign(alignment, size);
}

#endif
}
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming, *-parameter-name)

namespace bulkhead::test {

std::int64_t pool_bytes() {
  // Each size's first slab is mapped before the first reading, so that it never counts as growth.
  for (std::size_t lines = 1; lines <= detail::max_record_lines; ++lines) {
    detail::free_record(detail::allocate_record(lines), lines);
  }
  return mapped;
}

#if BULKHEAD_TEST_TSAN || BULKHEAD_TEST_ASAN

std::int64_t allocations_by_this_thread() {
  [[maybe_unused]] static const int installed = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, std::size_t) { ++allocations_here; }, [](const volatile void*) {});
  return allocations_here;
}

std::int64_t heap_bytes() {
  return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
}

#else

std::int64_t allocations_by_this_thread() { return allocations_here; }

std::int64_t heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

#endif

}  // namespace bulkhead::test
