#include "memory/permanent.hpp"

#include "platform/sync.hpp"

#include <sys/mman.h>

#include <new>

namespace bulkhead::detail {
namespace {

// Pages cost nothing until they are touched, so this only sets how often the kernel is asked.
constexpr std::size_t chunk_bytes = std::size_t{1} << 20;

struct Chunk {
  Atomic<std::size_t> used{cache_line};
};

constinit Atomic<Chunk*> current;

void* map(std::size_t bytes) noexcept {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

}  // namespace

void* allocate_permanent(std::size_t bytes) noexcept {
  bytes = lines_for(bytes) * cache_line;
  if (bytes > chunk_bytes / 4) {
    return map(bytes);
  }
  for (Chunk* chunk = current.load();;) {
    if (chunk != nullptr) {
      if (const std::size_t at = chunk->used.fetch_add(bytes, relaxed); at + bytes <= chunk_bytes) {
        return reinterpret_cast<std::byte*>(chunk) + at;
      }
    }
    void* memory = map(chunk_bytes);
    if (memory == nullptr) {
      return nullptr;
    }
    auto* fresh = new (memory) Chunk;
    if (current.compare_exchange(chunk, fresh)) {
      chunk = fresh;
    } else {
      munmap(memory, chunk_bytes);
    }
  }
}

}  // namespace bulkhead::detail
