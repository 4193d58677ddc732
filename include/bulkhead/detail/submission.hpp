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

// A closure cannot be assigned. If this move threw, the caller would be left with no object.
template <class F>
void rebuild(F& original, F& value) noexcept {
  original.~F();
  ::new (static_cast<void*>(std::addressof(original))) F(std::move(value));
}

/// Undoes `build` for a task that did not get in after all. A callable that was moved in moves
/// back.
template <class F, class Record>
void give_back(std::remove_reference_t<F>& original, Record& record) {
  struct Cleanup {
    Record& built;
    ~Cleanup() {
      built.fn.destroy();
      free_record(&built, lines_of<Record>);
    }
  } const cleanup{record};
  if constexpr (std::is_same_v<F, std::decay_t<F>> && !std::is_trivially_copyable_v<F>) {
    if constexpr (std::is_move_assignable_v<F>) {
      original = std::move(record.fn.get());
    } else {
      rebuild(original, record.fn.get());
    }
  }
}

template <class Record, class F>
Admission submit(Submission& submission, F&& fn) {
  const Reason reason = is_empty(fn) ? Reason::empty_task : prepare(submission, lines_of<Record>);
  if (reason != Reason::none) {
    return refuse(submission, reason);
  }
  Record& record = *build<Record>(submission.record, std::forward<F>(fn));
  const Admission admission = [&] {
    try {
      return commit(submission, record);
    } catch (...) {
      give_back<F>(fn, record);
      throw;
    }
  }();
  if (!admission) [[unlikely]] {
    give_back<F>(fn, record);
  }
  return admission;
}

}  // namespace bulkhead::detail
