#include "memory/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cassert>
#include <cstdint>

namespace bulkhead::detail {

void* map_pages(std::size_t bytes) noexcept {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

void* map_aligned_pages(std::size_t bytes) noexcept {
  assert(std::has_single_bit(bytes));
  auto* wide = static_cast<std::byte*>(map_pages(2 * bytes));
  if (wide == nullptr) {
    return nullptr;
  }
  // Linux maps downwards, so keeping the highest aligned part lets successive mappings merge.
  const std::size_t above = std::bit_cast<std::uintptr_t>(wide) % bytes;
  std::byte* aligned = wide + bytes - above;
  munmap(wide, bytes - above);
  if (above != 0) {
    munmap(aligned + bytes, above);
  }
  // Otherwise the kernel may fill released pages in again, to make a huge one.
  madvise(aligned, bytes, MADV_NOHUGEPAGE);
  return aligned;
}

// It fails only if the process has locked its memory, and then the pages should stay.
void release_pages(void* start, std::size_t bytes) noexcept {
  assert((std::bit_cast<std::uintptr_t>(start) | bytes) % page_bytes() == 0);
  madvise(start, bytes, MADV_DONTNEED);
}

std::size_t page_bytes() noexcept { return getpagesize(); }

}  // namespace bulkhead::detail
