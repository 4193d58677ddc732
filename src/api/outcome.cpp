#include <bulkhead/outcome.hpp>

#include <array>
#include <string>
#include <utility>

namespace bulkhead {
namespace {

std::string describe(const Admission& admission) {
  const std::string limit = std::to_string(admission.limit());
  switch (admission.reason()) {
    case Reason::queue_full:
      return "all slots are taken and the queue is full (queue_capacity " + limit + ")";
    case Reason::no_slot:
      return "no slot is free (max_concurrency " + limit + ")";
    case Reason::bad_weight:
      return "the weight must be from 1 to max_concurrency (" + limit + ")";
    case Reason::bad_route:
      return "no lane takes the key: it is not pinned, and there is no partition or the "
             "partitioner threw or gave an index out of range";
    case Reason::empty_task:
      return "the function is empty";
    case Reason::closed:
      return "the lane is closed or its executor is ending";
    case Reason::reset:
      return "the executor was reset before the task started";
    case Reason::threw:
      return "the task threw";
    case Reason::would_deadlock:
      return "the wait is part of a cycle, so it would never end (max_concurrency " + limit + ")";
    case Reason::cancelled:
      return "the task was cancelled before it started";
    case Reason::expired:
      return "max_wait or the deadline passed before the task started";
    case Reason::timed_out:
      return "the timeout or the deadline passed while the task ran";
    case Reason::key_full:
      return "its key has as many tasks waiting as it may (queue_capacity " + limit + ")";
    case Reason::bad_option:
      return "a priority or strand needs a fair lane, and a try_ call takes no delay";
    case Reason::overloaded:
      return "the task would wait for longer than target_wait";
    case Reason::over_budget:
      return "its bytes do not fit in max_bytes, or in its key's part of that";
    case Reason::none:
      break;
  }
  return "accepted";
}

std::string message_for(const Admission& admission) {
  const std::string where = admission.lane().empty() ? "" : "lane '" + admission.lane() + "': ";
  return "bulkhead: " + where + std::string(to_string(admission.reason())) + ": " +
         describe(admission);
}

}  // namespace

std::string_view to_string(Reason reason) noexcept {
  static constexpr std::array<std::string_view, reason_count> names{
      "none",      "queue_full", "no_slot",    "bad_weight",     "bad_route",  "empty_task",
      "closed",    "reset",      "threw",      "would_deadlock", "cancelled",  "expired",
      "timed_out", "key_full",   "bad_option", "overloaded",     "over_budget"};
  const auto index = static_cast<std::size_t>(reason);
  return index < names.size() ? names[index] : "unknown";
}

Error::Error(Reason reason, std::string lane, const std::string& message)
    : std::runtime_error(message), reason_(reason), lane_(std::move(lane)) {}

Error::~Error() = default;

Error::Error(const Admission& refusal)
    : Error(refusal.reason(), refusal.lane(), message_for(refusal)) {}

}  // namespace bulkhead
