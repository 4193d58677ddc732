#pragma once

#include <cstdint>

// What the C allocator sees, which covers `new` as well, and what the record pool maps.
namespace bulkhead::test {

/// How often the calling thread has allocated.
std::int64_t allocations_by_this_thread();

/// Bytes allocated and not yet freed, by all threads.
std::int64_t heap_bytes();

/// The pool's chunks. They are seen only if the library is linked statically.
std::int64_t pool_bytes();
inline constexpr std::int64_t pool_chunk = 1 << 20;

inline std::int64_t bytes_in_use() { return heap_bytes() + pool_bytes(); }

/// The growth that still counts as flat over that many tasks: room for the pools to warm up, and
/// far less than a record for each task.
constexpr std::int64_t flat_memory(std::int64_t tasks) { return 2 * pool_chunk + 3 * tasks; }

}  // namespace bulkhead::test
