#pragma once

#include <cstddef>

// Memory straight from the kernel, because a thread that is frozen inside `malloc` can hold up
// others. It is never unmapped, so a stale prefetch, read or `futex_wake` stays harmless.
namespace bulkhead::detail {

/// Zeroed memory, or null if there is none.
void* map_pages(std::size_t bytes) noexcept;
/// As `map_pages`, aligned to `bytes`, which is a power of two. It never uses huge pages.
void* map_aligned_pages(std::size_t bytes) noexcept;
/// Gives whole pages back to the system. They stay mapped, and lose their contents.
void release_pages(void* start, std::size_t bytes) noexcept;
std::size_t page_bytes() noexcept;

}  // namespace bulkhead::detail
