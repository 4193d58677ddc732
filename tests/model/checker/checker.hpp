#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

// The model checker as the seam and the scenarios see it. Relacy is behind it, and keeps the
// threads, the happens-before relation and the values that a load may still return.
namespace bulkhead::model {

/// Where an operation was written. As a default argument, it names the caller.
struct Site {
  explicit Site(const char* in_file = __builtin_FILE(),
                const char* in_function = __builtin_FUNCTION(), int at = __builtin_LINE()) noexcept
      : file(in_file), function(in_function), line(at) {}

  const char* file;
  const char* function;
  int line;
};

[[noreturn]] void fail(const char* why, const Site& site = Site());

inline void require(bool holds, const char* what, const Site& site = Site()) {
  if (!holds) {
    fail(what, site);
  }
}

/// Whether the mutation of that name is switched on.
bool mutated(const char* name) noexcept;

// Memory.

__extension__ using Word = unsigned __int128;

/// The checker's record of one atomic or plain object, made when the object is first used.
struct Cell;

/// What an object keeps to find its cell. Zero until it has one.
using Handle = std::uint32_t;
inline constexpr unsigned char poison = 0xdd;
inline constexpr Handle destroyed = 0x01010101U * poison;

Cell& cell_of(Handle& handle, Word initial, const Site& site);
/// For a plain field that is accessed atomically.
Cell& cell_at(void* address, std::size_t size);

Word load(Cell& cell, std::memory_order order, const Site& site);
void store(Cell& cell, Word value, std::memory_order order, const Site& site);
/// A read-modify-write is `begin_update`, then one of the next two.
Word begin_update(Cell& cell, const Site& site);
void finish_update(Cell& cell, Word value, std::memory_order order, const Site& site);
void give_up_update(Cell& cell, std::memory_order order, const Site& site);

/// Fails on a data race.
void access(Cell& cell, bool writes, const Site& site);

/// Memory that is not reused before the execution ends.
void* allocate(std::size_t bytes) noexcept;

// Threads and time.

/// Gives what `this_thread` will say there.
int start_thread(std::function<void()> body);
int this_thread() noexcept;
void yield();
/// As a futex. A wake-up orders no memory. `until` is on the clock below, or its largest value.
void sleep(const void* address, std::uint32_t expected, std::int64_t until);
void wake(const void* address, int threads);
/// Returns when every other thread sleeps, without waiting for a timed sleep to end. It orders no
/// memory. For one thread at a time.
void wait_until_idle();
/// Also ends the timed sleeps that are due by then.
void advance_clock(std::int64_t nanoseconds) noexcept;
std::int64_t read_clock() noexcept;

/// A number below `options`. The checker tries different ones.
int choose(int options);

/// Stops the calling thread before one of its next `steps` operations, until `thaw`.
void freeze_within(int steps);
void thaw();

}  // namespace bulkhead::model
