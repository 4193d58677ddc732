#pragma once

#include <bulkhead/detail/cache_line.hpp>
#include <bulkhead/detail/task.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

// How a callable gets into its record, and back to its owner if the task is refused. `F` is as in
// a forwarding reference, so it is a reference unless the callable may be moved.
namespace bulkhead::detail {

/// Whether moving it leaves what it holds where it was. libstdc++'s `std::function` keeps only
/// trivially copyable targets in place, and the others on the heap.
template <class F>
inline constexpr bool leaves_target = false;
#if defined(__GLIBCXX__)
template <class Signature>
inline constexpr bool leaves_target<std::function<Signature>> = true;
#endif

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
         (Unmoved<F> || (MovesBack<F> && (leaves_target<F> || !has_key)));
}

template <class Record, class F>
Record& pack(F&& fn) {
  return *build<Record>(allocate_record(lines_of<Record>), std::forward<F>(fn));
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
  if constexpr (std::is_same_v<F, std::decay_t<F>> && !Unmoved<F>) {
    if constexpr (std::is_move_assignable_v<F>) {
      fn = std::move(record.fn.get());
    } else {
      rebuild(fn, record.fn.get());
    }
  }
}

}  // namespace bulkhead::detail
