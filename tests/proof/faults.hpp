#pragma once

#include <cstdint>

// Counts what the process uses, and makes it run out on demand.
namespace bulkhead::test {

enum class Resource : std::uint8_t {
  heap,     ///< `operator new`, and `malloc` in this program.
  tbb,      ///< oneTBB's allocator.
  mapping,  ///< The library's `mmap`.
  thread,
};

/// Until `end_shortage`, request number `first` fails, on whichever thread, and if the shortage
/// `lasts` so does each after it.
void begin_shortage(Resource resource, int first, bool lasts);
/// Both say whether any request has failed.
bool shortage_was_felt();
bool end_shortage();

struct Costs {
  int locks = 0;
  int allocations = 0;   ///< From the heap.
  int system_calls = 0;  ///< For a futex.
};
inline thread_local Costs costs_here;

/// Blocks from `operator new` that have not been deleted.
std::int64_t live_blocks();

}  // namespace bulkhead::test
