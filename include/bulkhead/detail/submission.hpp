#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/detail/packing.hpp>
#include <bulkhead/detail/task.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/task_options.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

// How a call hands its callable to the library, and gets it back if it is refused.
namespace bulkhead::detail {

/// The ring cell that a submitter means to fill, as it last saw it.
struct Place {
  std::size_t index;
  std::uint64_t old_sum;
  Task* old_task;
  std::uint64_t sum_before;
};

[[gnu::always_inline]] inline bool are_defaults(const TaskOptions& options) noexcept {
  return options.weight == 1 && options.stop == std::stop_token() && !options.max_wait &&
         !options.timeout && !options.deadline && !options.wait_for_room && options.priority == 0 &&
         !options.strand && options.label == nullptr && options.bytes == 0 && !options.delay;
}

struct Submission {
  enum class Mode : std::uint8_t { may_queue, slot_or_nothing, continuation };

  Submission(Runtime* owner, LaneState* chosen, const Key* routed_by, const TaskOptions* settings,
             Mode queueing) noexcept
      : executor(owner), lane(chosen), key(routed_by), options(settings), mode(queueing) {}

  Runtime* executor;
  LaneState* lane;             // Null until it is routed.
  const Key* key;              // May be null.
  const TaskOptions* options;  // Null means the defaults.
  Mode mode;
  bool in_bulk = false;   // The caller wakes the lane afterwards, with `finish_bulk`.
  bool screened = false;  // It has been checked, and its key has been sampled and copied.
  Task* task;             // Once it is accepted.
  Place place;
  std::uint8_t key_size;
  std::array<char, max_key_bytes> key_copy;
};

/// Routes it and says whether it would be accepted now. The task then needs no key.
BULKHEAD_API Admission screen(Submission& submission) noexcept;
/// If it says no or throws, the record is still the caller's.
BULKHEAD_API Admission submit_record(Submission& submission, Task& task);
/// Counts a refusal.
BULKHEAD_API Admission refuse(Submission& submission, Reason reason) noexcept;
/// Routes it, and gives an owner of its lane.
BULKHEAD_API std::shared_ptr<void> begin_bulk(Submission& submission) noexcept;
BULKHEAD_API void finish_bulk(Submission& submission) noexcept;

template <class Record, class F>
[[gnu::always_inline]] inline Admission submit(Submission& submission, F&& fn) {
  if constexpr (std::is_function_v<std::remove_reference_t<F>>) {
    return detail::submit<Record>(submission, &fn);
  } else {
    if (is_empty(fn)) [[unlikely]] {
      return refuse(submission, Reason::empty_task);
    }
    if (!packs_at_once<F>(submission.key != nullptr)) {
      if (const Admission forecast = screen(submission); !forecast) {
        return forecast;
      }
    }
    auto& record = detail::pack<Record>(std::forward<F>(fn));
    submission.task = &record;
    const Admission admission = [&] {
      try {
        return submit_record(submission, record);
      } catch (...) {
        detail::unpack<Record, F>(record, fn);
        throw;
      }
    }();
    if (!admission) [[unlikely]] {
      detail::unpack<Record, F>(record, fn);
    }
    return admission;
  }
}

}  // namespace bulkhead::detail
