#include "executor/lane_specs.hpp"
#include "platform/cpus.hpp"
#include "queue/task_header.hpp"
#include "routing/router.hpp"

#include <cstdint>
#include <limits>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace bulkhead {
namespace {

using detail::LaneSpec;

constexpr std::int64_t most_lanes = 65536;
constexpr std::int64_t most_threads = 4096;
constexpr std::int64_t most_places = 1 << 24;
// Each slot has a cell in its lane's ring, as each queue place does.
constexpr std::int64_t most_slots = 1 << 24;
// oneTBB and the C library need some of it before a task starts.
constexpr std::size_t least_stack = std::size_t{128} << 10;

// Words the errors of the executor's own fields, or of one lane's.
struct Subject {
  std::string path;
  std::string title;

  [[noreturn]] void reject(const std::string& field, const std::string& value,
                           const std::string& rule) const {
    throw InvalidOption(path + field, "bulkhead: " + title + field + " = " + value + ": " + rule);
  }

  void require_range(const std::string& field, std::int64_t value, std::int64_t least,
                     std::int64_t most) const {
    if (value < least || value > most) {
      reject(field, std::to_string(value),
             "must be from " + std::to_string(least) + " to " + std::to_string(most));
    }
  }

  void add_to(std::int64_t& total, const std::string& field, std::int64_t value, std::int64_t lanes,
              std::int64_t most, const std::string& unit) const {
    total += value * lanes;
    if (total > most) {
      reject(field, std::to_string(value),
             "that makes " + std::to_string(total) + " " + unit + " in all, and the limit is " +
                 std::to_string(most));
    }
  }
};

std::string quoted(const std::string& text) { return "'" + text + "'"; }

void check_limits(const Subject& subject, const LaneOptions& lane, const LaneSpec& spec) {
  subject.require_range("max_concurrency", lane.max_concurrency, 1, detail::max_slots);
  subject.require_range("queue_capacity", lane.queue_capacity, 0, most_places);
  subject.require_range("max_concurrency_ceiling", spec.most_slots, lane.max_concurrency,
                        detail::max_slots);
  subject.require_range("queue_capacity_ceiling", spec.most_places, lane.queue_capacity,
                        most_places);
  for (const auto& [field, wait] :
       {std::pair("max_wait", lane.max_wait), {"target_wait", lane.target_wait}}) {
    if (wait && wait->count() <= 0) {
      subject.reject(field, std::to_string(wait->count()) + " ns",
                     "must be positive, or no task could start");
    }
  }
  subject.require_range("per_key.max_concurrency", lane.per_key.max_concurrency.value_or(1), 1,
                        detail::max_slots);
  subject.require_range("per_key.queue_capacity", lane.per_key.queue_capacity.value_or(0), 0,
                        most_places);
  subject.require_range("min_concurrency", lane.min_concurrency.value_or(1), 1,
                        lane.max_concurrency);
  if (lane.max_bytes == 0U) {
    subject.reject("max_bytes", "0", "must be positive");
  }
}

void check_workers(const Subject& subject, const LaneOptions& lane, const LaneSpec& spec) {
  subject.require_range("spare_workers", lane.spare_workers, 0, most_threads);
  subject.require_range("workers", spec.workers, 0, spec.most_slots);
  subject.require_range("share", lane.share, 1, std::numeric_limits<int>::max());
  subject.require_range("cpu", static_cast<int>(lane.cpu), 0,
                        static_cast<int>(CpuClass::background));
  if (spec.workers == 0 && !spec.borrows) {
    subject.reject("workers", "0",
                   lane.cpu == CpuClass::background
                       ? "a background lane cannot borrow shared workers, so it could never run"
                       : "there are no shared_workers, so the lane could never run");
  }
  for (const int cpu : lane.affinity) {
    subject.require_range("affinity", cpu, 0, detail::CpuSet::capacity - 1);
  }
  if (lane.stack_size && *lane.stack_size < least_stack) {
    subject.reject("stack_size", std::to_string(*lane.stack_size),
                   "must be at least " + std::to_string(least_stack));
  }
}

class Validator {
 public:
  explicit Validator(const Options& options) noexcept : options_(options) {}

  void check() {
    check_executor();
    const std::size_t partitions = detail::partition_count(options_);
    if (partitions > 0) {
      const Subject each{"each.", "lane " + quoted(detail::lane_name(options_, 0)) + " (each): "};
      check_lane(each, options_.each, static_cast<std::int64_t>(partitions));
      if (!options_.each.keys.empty()) {
        each.reject("keys", quoted(options_.each.keys.front()),
                    "a key can be pinned only to a named lane");
      }
    }
    for (std::size_t index = 0; index < partitions && !options_.lanes.empty(); ++index) {
      names_.insert(detail::lane_name(options_, index));
    }
    for (std::size_t index = 0; index < options_.lanes.size(); ++index) {
      check_named_lane(options_.lanes[index], "lanes[" + std::to_string(index) + "]");
    }
  }

 private:
  void check_executor() {
    const Subject executor;
    if (options_.partitions) {
      executor.require_range("partitions", *options_.partitions, 1, most_lanes);
    }
    const auto partitions = static_cast<std::int64_t>(detail::partition_count(options_));
    std::int64_t lanes = partitions;
    executor.add_to(lanes, "lanes", std::ssize(options_.lanes), 1, most_lanes, "lanes");
    executor.require_range("shared_workers", options_.shared_workers, 0, most_threads);
    threads_ = options_.shared_workers;
    executor.require_range("hand_size", options_.hand_size, 1,
                           std::clamp<std::int64_t>(partitions, 1, detail::Router::largest_hand));
    if (options_.hand_size > 1 && options_.partitioner) {
      executor.reject("hand_size", std::to_string(options_.hand_size),
                      "shuffle sharding takes the place of the partitioner, so set only one");
    }
    if (static_cast<bool>(options_.context.capture) !=
        static_cast<bool>(options_.context.restore)) {
      executor.reject("context", options_.context.capture ? "{capture}" : "{restore}",
                      "needs both capture and restore");
    }
  }

  void check_lane(const Subject& subject, const LaneOptions& lane, std::int64_t copies) {
    const LaneSpec spec = detail::spec_of(lane, options_);
    check_limits(subject, lane, spec);
    check_workers(subject, lane, spec);
    const char* slots =
        lane.max_concurrency_ceiling ? "max_concurrency_ceiling" : "max_concurrency";
    const char* places = lane.queue_capacity_ceiling ? "queue_capacity_ceiling" : "queue_capacity";
    subject.add_to(threads_, lane.workers ? "workers" : slots, spec.workers, copies, most_threads,
                   "threads");
    subject.add_to(threads_, "spare_workers", spec.spares, copies, most_threads, "threads");
    subject.add_to(places_, places, spec.most_places, copies, most_places, "queue places");
    subject.add_to(slots_, slots, spec.most_slots, copies, most_slots, "slots");
  }

  void check_named_lane(const LaneOptions& lane, const std::string& path) {
    const Subject subject{path + ".",
                          (lane.name.empty() ? path : "lane " + quoted(lane.name)) + ": "};
    if (lane.name.empty()) {
      subject.reject("name", "''", "a named lane needs a name");
    }
    if (!names_.insert(lane.name).second) {
      subject.reject("name", quoted(lane.name), "another lane has that name");
    }
    check_lane(subject, lane, 1);
    for (const std::string& key : lane.keys) {
      if (const auto [pin, fresh] = pins_.emplace(key, &lane); !fresh) {
        subject.reject("keys", quoted(key), "already pinned to lane " + quoted(pin->second->name));
      }
    }
  }

  const Options& options_;
  std::int64_t threads_ = 0;
  std::int64_t places_ = 0;
  std::int64_t slots_ = 0;
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string_view, const LaneOptions*> pins_;
};

}  // namespace

InvalidOption::InvalidOption(std::string path, const std::string& message)
    : std::invalid_argument(message), path_(std::move(path)) {}

InvalidOption::~InvalidOption() = default;

void validate(const Options& options) { Validator(options).check(); }

}  // namespace bulkhead
