#pragma once

#include <cstddef>

namespace bulkhead::detail {

/// Memory for the life of the process, aligned to a cache line, or null. It comes straight from
/// the kernel, because a thread that is frozen inside `malloc` can hold up others.
void* allocate_permanent(std::size_t bytes) noexcept;

}  // namespace bulkhead::detail
