#pragma once

#include <cstddef>
#include <span>

// The depot carries full magazines of free records from the threads that free records to those that
// allocate them. It holds a fixed number for each record size, and is lock-free.
namespace bulkhead::detail::depot {

/// Large enough that the depot's atomics and cache misses come to under a nanosecond a record.
inline constexpr std::size_t magazine_records = 256;
/// For each record size. Only a long queue overflows them, and its records go to their slabs.
inline constexpr std::size_t magazines = 64;

using Records = std::span<void*, magazine_records>;

/// False if the depot is full.
bool put(Records records, std::size_t lines) noexcept;
/// False if the depot is empty.
bool take(Records records, std::size_t lines) noexcept;

}  // namespace bulkhead::detail::depot
