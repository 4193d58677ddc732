#pragma once

#include <bulkhead/detail/cache_line.hpp>
#include <bulkhead/detail/task.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

// How a callable gets into its record, and back to its owner if the task is refused. `F` is as in
// a forwarding reference, so it is a reference unless the callable may be moved.
namespace bulkhead::detail {

/// libstdc++'s `std::function` holds only trivially copyable targets in place, and moves by copying
/// its bytes.
template <class F>
inline constexpr bool moves_by_words = false;
#if defined(__GLIBCXX__)
template <class Signature>
inline constexpr bool moves_by_words<std::function<Signature>> = true;
#endif

/// Moves one over storage that owns nothing. Its own move reads 16 bytes at once, which stalls the
/// processor if they have only just been written, 8 at a time.
template <class F>
void move_words(F& from, F& to) noexcept {
  using Word [[gnu::may_alias]] = std::uintptr_t;
  // Volatile, or the compiler would join them again.
  const volatile Word* source = reinterpret_cast<Word*>(&from);
  volatile Word* target = reinterpret_cast<Word*>(&to);
#pragma GCC unroll 4
  for (std::size_t word = 0; word < sizeof(F) / sizeof(Word); ++word) {
    target[word] = source[word];
  }
  alignas(F) std::byte never_destroyed[sizeof(F)];
  ::new (never_destroyed) F(std::move(from));  // Only to empty it.
}

/// Packing it only copies its bytes.
template <class F>
concept Unmoved = std::is_trivially_copyable_v<std::decay_t<F>> &&
                  std::is_trivially_constructible_v<std::decay_t<F>, F>;

/// `unpack` cannot throw, and need not rebuild what may be the base of another object.
template <class F>
concept MovesBack = std::is_same_v<F, std::decay_t<F>> && std::is_nothrow_move_constructible_v<F> &&
                    (std::is_nothrow_move_assignable_v<F> ||
                     (!std::is_move_assignable_v<F> && !std::is_polymorphic_v<F>));

/// Whether to pack it without asking for room first, which is quicker if undoing that is cheap and
/// cannot fail. A key may be a view of the callable, so then its bytes must also stay as they are.
template <class F>
constexpr bool packs_at_once(bool has_key) noexcept {
  return sizeof(std::decay_t<F>) <= cache_line - sizeof(Task) &&
         (Unmoved<F> || moves_by_words<F> || (MovesBack<F> && !has_key));
}

template <class Record, class F>
Record& pack(F&& fn) {
  void* memory = allocate_record(lines_of<Record>);
  if constexpr (moves_by_words<F>) {
    Record& record = *::new (memory) Record;
    move_words(fn, record.fn.get());
    return record;
  } else {
    return *build<Record>(memory, std::forward<F>(fn));
  }
}

// A closure cannot be assigned. If this move threw, the caller would be left with no object.
template <class F>
void rebuild(F& original, F& value) noexcept {
  original.~F();
  ::new (static_cast<void*>(std::addressof(original))) F(std::move(value));
}

/// Undoes `pack`.
template <class Record, class F>
void unpack(Record& record, std::remove_reference_t<F>& fn) {
  struct Cleanup {
    Record& built;
    ~Cleanup() {
      built.fn.destroy();
      free_record(&built, lines_of<Record>);
    }
  } const cleanup{record};
  if constexpr (moves_by_words<F>) {
    move_words(record.fn.get(), fn);
  } else if constexpr (std::is_same_v<F, std::decay_t<F>> && !Unmoved<F>) {
    if constexpr (std::is_move_assignable_v<F>) {
      fn = std::move(record.fn.get());
    } else {
      rebuild(fn, record.fn.get());
    }
  }
}

}  // namespace bulkhead::detail
