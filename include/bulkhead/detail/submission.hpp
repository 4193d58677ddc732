#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/detail/task.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/task_options.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

// How a call hands its callable to the library, which touches it only once the lane has room.
namespace bulkhead::detail {

class ThreadContext;

/// The ring cell that a submitter means to fill, as it last saw it.
struct Place {
  std::size_t index;
  std::uint64_t old_sum;
  Task* old_task;
  std::uint64_t sum_before;
};

struct Submission {
  enum class Mode : std::uint8_t { may_queue, slot_or_nothing };

  Submission(Host* owner, LaneCore* chosen, const Key* routed_by, const TaskOptions* settings,
             Mode queueing) noexcept
      : executor(owner), lane(chosen), key(routed_by), options(settings), mode(queueing) {}

  Host* executor;
  LaneCore* lane;              // Null until it is routed.
  const Key* key;              // May be null.
  const TaskOptions* options;  // Null means the defaults.
  Mode mode;
  bool in_bulk = false;  // The caller wakes the lane afterwards, with `finish_bulk`.
  ThreadContext* context;
  Task* task;  // Once it is accepted.
  Place place;
};

/// Moves or copies a callable of one type, given its address, into a record and back.
struct Packer {
  /// If it throws, it has freed `memory`.
  Task& (*pack)(void* memory, void* fn);
  /// For a task that did not get in after all. It frees the record.
  void (*unpack)(Task& task, void* fn);
  std::uint8_t lines;
  bool needs_token;
};

BULKHEAD_API Admission submit_packed(Submission& submission, const Packer& packer, void* fn);
/// Counts a refusal.
BULKHEAD_API Admission refuse(Submission& submission, Reason reason) noexcept;
BULKHEAD_API void finish_bulk(Submission& submission) noexcept;

// A closure cannot be assigned. If this move threw, the caller would be left with no object.
template <class F>
void rebuild(F& original, F& value) noexcept {
  original.~F();
  ::new (static_cast<void*>(std::addressof(original))) F(std::move(value));
}

template <class Record, class F>
Task& pack(void* memory, void* fn) {
  return *build<Record>(memory, std::forward<F>(*static_cast<std::remove_reference_t<F>*>(fn)));
}

template <class Record, class F>
void unpack(Task& task, void* fn) {
  struct Cleanup {
    Record& built;
    ~Cleanup() {
      built.fn.destroy();
      free_record(&built, lines_of<Record>);
    }
  } const cleanup{static_cast<Record&>(task)};
  if constexpr (std::is_same_v<F, std::decay_t<F>> && !std::is_trivially_copyable_v<F>) {
    if constexpr (std::is_move_assignable_v<F>) {
      *static_cast<F*>(fn) = std::move(cleanup.built.fn.get());
    } else {
      rebuild(*static_cast<F*>(fn), cleanup.built.fn.get());
    }
  }
}

template <class Record, class F>
Admission submit(Submission& submission, F&& fn) {
  if constexpr (std::is_function_v<std::remove_reference_t<F>>) {
    return detail::submit<Record>(submission, &fn);
  } else {
    static constexpr Packer packer{&pack<Record, F>, &unpack<Record, F>, lines_of<Record>,
                                   NeedsToken<std::decay_t<F>>};
    const void* address = std::addressof(fn);
    return is_empty(fn) ? refuse(submission, Reason::empty_task)
                        : submit_packed(submission, packer, const_cast<void*>(address));
  }
}

}  // namespace bulkhead::detail
