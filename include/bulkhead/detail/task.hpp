#pragma once

#include <bulkhead/detail/cache_line.hpp>
#include <bulkhead/detail/export.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <stop_token>
#include <type_traits>
#include <utility>

// How a callable is stored in a pooled record, and how the library calls it without its type.
namespace bulkhead::detail {

inline constexpr std::size_t max_record_lines = 8;

template <class Record>
inline constexpr std::uint8_t lines_of = lines_for(sizeof(Record));

BULKHEAD_API void* allocate_record(std::size_t lines);
BULKHEAD_API void free_record(void* record, std::size_t lines) noexcept;

struct Task;

struct TaskOps {
  /// Runs the body, then destroys the captures. If the body throws, they are left for `discard`.
  void (*run)(Task&, const std::stop_token*);
  void (*discard)(Task&) noexcept;
  /// Null unless the task is a `FutureState`.
  void (*destroy_result)(Task&) noexcept;
  std::uint8_t lines;
  bool needs_token;
  bool is_continuation = false;  ///< From `Lane::defer`, so nothing drops it.
};

// The library fills `next` and `header`.
struct Task {
  explicit Task(const TaskOps& operations) noexcept : ops(&operations) {}

  const TaskOps* ops;
  Task* next;
  std::uint64_t header;
};

/// A task runs once, so one that can be called only as an rvalue will do.
template <class F, class... Arguments>
concept TakesArguments = std::invocable<F&, Arguments...> || std::invocable<F, Arguments...>;

template <class F>
concept NeedsToken = !TakesArguments<F> && TakesArguments<F, std::stop_token>;

template <class F>
concept Callable = TakesArguments<std::decay_t<F>> || NeedsToken<std::decay_t<F>>;

template <class F, class... Arguments>
decltype(auto) call_once(F& fn, Arguments... arguments) {
  using Self = std::conditional_t<std::invocable<F&, Arguments...>, F&, F&&>;
  return std::invoke(static_cast<Self>(fn), std::move(arguments)...);
}

template <class F>
decltype(auto) call(F& fn, const std::stop_token* token) {
  if constexpr (NeedsToken<F>) {
    return detail::call_once(fn, *token);
  } else {
    return detail::call_once(fn);
  }
}

/// It is `void` for what is no task, so that `reject_task` gives the only error.
template <class F>
struct Result : std::type_identity<void> {};
template <Callable F>
struct Result<F> : std::remove_cv<decltype(call(std::declval<F&>(), nullptr))> {};

template <class F>
using ResultOf = typename Result<std::decay_t<F>>::type;

/// True for an empty `std::function`, a null function pointer, and their like.
template <class F>
bool is_empty(const F& fn) noexcept {
  if constexpr (std::is_pointer_v<F> ||
                (std::is_class_v<F> && std::is_constructible_v<bool, const F&> &&
                 std::is_assignable_v<F&, std::nullptr_t>)) {
    return !fn;
  } else {
    return false;
  }
}

/// Room for a `T` whose lifetime is managed by hand: in place if it fits, else on the heap.
template <class T, std::size_t Room>
class Box {
 public:
  template <class Make>
  void fill(Make make) {
    if constexpr (in_place) {
      ::new (static_cast<void*>(bytes_)) T(make());
    } else {
      ::new (static_cast<void*>(bytes_)) T*(new T(make()));
    }
  }

  T& get() noexcept {
    if constexpr (in_place) {
      return *std::launder(reinterpret_cast<T*>(bytes_));
    } else {
      return **std::launder(reinterpret_cast<T**>(bytes_));
    }
  }

  void destroy() noexcept {
    if constexpr (in_place) {
      get().~T();
    } else {
      delete std::addressof(get());
    }
  }

 private:
  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer.
  static constexpr bool in_place = sizeof(T) <= Room && alignof(T) <= cache_line;
  using Stored = std::conditional_t<in_place, T, void*>;
  alignas(Stored) std::byte bytes_[sizeof(Stored)];
  // NOLINTEND(bugprone-sizeof-expression)
};

/// Leaves space in the largest record for a header and a result.
template <class F>
using CallableBox = Box<F, 5 * cache_line>;

/// Builds a record around a callable in pooled memory, which it gives back if a copy throws.
template <class Record, class F>
Record* build(void* memory, F&& fn) {
  static_assert(lines_of<Record> <= max_record_lines);
  auto* record = ::new (memory) Record;
  try {
    record->fn.fill([&]() -> std::decay_t<F> { return std::forward<F>(fn); });
  } catch (...) {
    free_record(memory, lines_of<Record>);
    throw;
  }
  return record;
}

template <class Record>
void discard(Task& task) noexcept {
  static_cast<Record&>(task).fn.destroy();
}

/// The record of a task with no future.
template <class F, bool IsContinuation = false>
struct Posted : Task {
  Posted() noexcept : Task(operations) {}

  static void run(Task& task, const std::stop_token* token) {
    auto& self = static_cast<Posted&>(task);
    static_cast<void>(call(self.fn.get(), token));
    self.fn.destroy();
  }

  static const TaskOps operations;
  CallableBox<F> fn;
};

template <class F, bool IsContinuation>
constinit const TaskOps Posted<F, IsContinuation>::operations{
    &run, &discard<Posted>, nullptr, lines_of<Posted>, NeedsToken<F>, IsContinuation};

}  // namespace bulkhead::detail
