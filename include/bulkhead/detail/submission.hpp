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

// A submission has two steps, so that a full lane refuses before the callable is touched.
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
  void* record;
  Place place;
};

/// Routes and checks. If it gives no reason to refuse, `record` is memory for the task.
BULKHEAD_API Reason prepare(Submission& submission, std::size_t lines);
/// If it says no or throws, the task is still the caller's.
BULKHEAD_API Admission commit(Submission& submission, Task& task);
/// Counts a refusal.
BULKHEAD_API Admission refuse(Submission& submission, Reason reason) noexcept;
BULKHEAD_API void finish_bulk(Submission& submission) noexcept;

/// Undoes `build` after a lost race for the last place. A callable that was moved in moves back.
template <class F, class Record>
void give_back(std::remove_reference_t<F>& original, Record& record) noexcept {
  if constexpr (std::is_same_v<F, std::decay_t<F>> && !std::is_trivially_copyable_v<F>) {
    if constexpr (std::is_move_assignable_v<F>) {
      original = std::move(record.fn.get());
    } else {  // A closure cannot be assigned.
      original.~F();
      ::new (static_cast<void*>(std::addressof(original))) F(std::move(record.fn.get()));
    }
  }
  record.fn.destroy();
  free_record(&record, lines_of<Record>);
}

template <class Record, class F>
Admission submit(Submission& submission, F&& fn) {
  if constexpr (std::is_same_v<F, std::decay_t<F>> && std::is_copy_constructible_v<F> &&
                !std::is_nothrow_move_constructible_v<F>) {
    return submit<Record>(submission, std::as_const(fn));  // Moving it back could throw.
  } else {
    const Reason reason = is_empty(fn) ? Reason::empty_task : prepare(submission, lines_of<Record>);
    if (reason != Reason::none) {
      return refuse(submission, reason);
    }
    Record& record = *build<Record>(submission.record, std::forward<F>(fn));
    try {
      const Admission admission = commit(submission, record);
      if (!admission) [[unlikely]] {
        give_back<F>(fn, record);
      }
      return admission;
    } catch (...) {
      give_back<F>(fn, record);
      throw;
    }
  }
}

}  // namespace bulkhead::detail
