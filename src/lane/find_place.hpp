#pragma once

#include "fair/key_counters.hpp"
#include "lane/current_task.hpp"
#include "lane/lane_state.hpp"

#include <bulkhead/detail/submission.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

// Whether a lane has room for a task, and where in its ring the task would go. It changes nothing.
namespace bulkhead::detail {

/// What a submitter asks of a lane.
struct Request {
  int weight = 1;
  bool may_queue = true;
  bool is_delayed = false;
  std::optional<std::uint64_t> strand{};
  /// Whether it comes from one of the executor's own tasks or callbacks. Only shutdown asks.
  enum class Inside : std::uint8_t { ask_thread, yes, no } inside = Inside::ask_thread;
  std::size_t bytes = 0;
  std::string_view key{};
};

/// The answer to a `Request`. It holds only if the tail is still at the place that was found.
struct Verdict {
  Reason reason = Reason::none;
  // In a fair lane.
  bool is_fair = false;
  bool holds_slots = false;
  bool is_ineligible = false;  ///< It is delayed, or its strand has a task.
  std::uint64_t key_hash = 0;
  KeyCounters::Lookup key{};
};

Verdict find_place(LaneState& lane, const Request& request, Place& place) noexcept;

/// Whether a lane whose executor is ending still takes the task.
bool may_follow_up(LaneState& lane, const Request& request, LaneLimits limits) noexcept;

/// As `find_place`, for a task with no options in a lane that is not fair.
[[gnu::always_inline]] inline Reason find_plain_place(LaneState& lane, bool may_queue,
                                                      Place& place) noexcept {
  return lane.queue().find_place(
      place, 1, may_queue, [&](LaneLimits limits) { return may_follow_up(lane, {}, limits); });
}

/// Whether the lane would say `queue_full` to a task of that weight, with a key that it has not
/// seen.
bool is_full(LaneState& lane, int weight) noexcept;

}  // namespace bulkhead::detail
