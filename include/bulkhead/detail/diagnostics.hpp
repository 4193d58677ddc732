#pragma once

#include <bulkhead/detail/task.hpp>

#include <iterator>
#include <type_traits>

// What the compiler says about a wrong callable. A constraint would make it list every overload, so
// the public calls take any type. Each tests an `is_` constant with `if constexpr`, and otherwise
// compiles only a `reject_` function, whose one error says what was expected. The constants are not
// concepts, because Clang would explain those at length. `F` is as in a forwarding reference.
namespace bulkhead::detail {

template <class F>
inline constexpr bool is_storable = std::is_constructible_v<std::decay_t<F>, F>;

template <class F>
inline constexpr bool is_task = Callable<F> && is_storable<F>;

template <class F, class Future>
inline constexpr bool takes_future = std::is_invocable_v<std::decay_t<F>&, Future&&>;

template <class F, class Future>
inline constexpr bool is_callback = takes_future<F, Future> && is_storable<F>;

// As in a range-based `for`, a free `begin` will do.
template <class Range>
concept HasBegin =
    requires(Range& range) { std::begin(range); } || requires(Range& range) { begin(range); };
template <class Range>
inline constexpr bool is_range = HasBegin<Range>;

template <class F>
void reject_copy() {
  static_assert(is_storable<F>,
                "bulkhead: a callable that cannot be copied must be passed with std::move");
}

template <class F>
void reject_task() {
  if constexpr (Callable<F>) {
    reject_copy<F>();
  } else {
    static_assert(is_task<F>,
                  "bulkhead: a task must be callable with no arguments, or with a std::stop_token");
  }
}

template <class F, class Future>
void reject_callback() {
  if constexpr (takes_future<F, Future>) {
    reject_copy<F>();
  } else {
    static_assert(takes_future<F, Future>,
                  "bulkhead: on_done expects a callback that takes the Future<R>, by value or by "
                  "rvalue reference");
  }
}

template <class Range>
void reject_range() {
  static_assert(is_range<Range>, "bulkhead: post_bulk expects a range of tasks");
}

}  // namespace bulkhead::detail
