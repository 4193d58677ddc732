#include "executor/core.hpp"
#include "executor/lane_specs.hpp"
#include "lane/complete.hpp"
#include "lane/control.hpp"

#include <mutex>
#include <string>

namespace bulkhead::detail {
namespace {

// Rejects the fields of one lane, or the executor's own, that only a new executor could change.
struct FixedFields {
  std::string path;
  std::string title;

  void require(bool holds, const std::string& field, const std::string& rule) const {
    if (!holds) {
      throw InvalidOption(path + field, "bulkhead: " + title + field + ": " + rule);
    }
  }
  void require_same(bool is_same, const std::string& field) const {
    require(is_same, field, "changing it needs a restart");
  }
  void require_within(const std::string& field, int value, int ceiling) const {
    require(value <= ceiling, field,
            std::to_string(value) + " is above the lane's ceiling of " + std::to_string(ceiling) +
                ", and raising that needs a restart");
  }
};

// Two callables cannot be compared, unless they are plain functions.
bool is_same_partitioner(const Options& one, const Options& other) noexcept {
  const auto function_of = [](const Options& options) {
    const auto* function = options.partitioner.target<decltype(&hash_partitioner)>();
    return !options.partitioner ? &hash_partitioner : function != nullptr ? *function : nullptr;
  };
  return function_of(one) == function_of(other);
}

void check_fixed_fields(const FixedFields& fixed, const LaneOptions& old, const LaneOptions& next,
                        const LaneSpec& spec) {
  fixed.require_same(next.name == old.name, "name");
  fixed.require_same(next.keys == old.keys, "keys");
  fixed.require_same(next.workers == old.workers || next.workers == spec.workers, "workers");
  fixed.require_same(next.spare_workers == old.spare_workers, "spare_workers");
  fixed.require_same(next.cpu == old.cpu, "cpu");
  fixed.require_same(next.affinity == old.affinity, "affinity");
  fixed.require_same(next.stack_size == old.stack_size, "stack_size");
  fixed.require_within("max_concurrency", next.max_concurrency, spec.most_slots);
  fixed.require_within("queue_capacity", next.queue_capacity, spec.most_places);
  fixed.require_within("max_concurrency_ceiling", next.max_concurrency_ceiling.value_or(0),
                       spec.most_slots);
  fixed.require_within("queue_capacity_ceiling", next.queue_capacity_ceiling.value_or(0),
                       spec.most_places);
}

void check_restart(const Options& old, const Options& next, Lanes lanes) {
  const FixedFields executor;
  const std::size_t partitions = partition_count(old);
  executor.require_same(next.name == old.name, "name");
  executor.require_same(partition_count(next) == partitions, "partitions");
  executor.require_same(next.lanes.size() == old.lanes.size(), "lanes");
  executor.require_same(next.shared_workers == old.shared_workers, "shared_workers");
  executor.require_same(next.hand_size == old.hand_size, "hand_size");
  executor.require_same(is_same_partitioner(next, old), "partitioner");
  for (std::size_t index = partitions > 0 ? partitions - 1 : 0; index < lanes.size(); ++index) {
    const LaneSpec& spec = lanes[index]->spec();
    const FixedFields lane{
        index < partitions ? "each." : "lanes[" + std::to_string(index - partitions) + "].",
        index < partitions ? "each: " : "lane '" + *spec.name + "': "};
    check_fixed_fields(lane, lane_options(old, index), lane_options(next, index), spec);
  }
}

}  // namespace

void Core::reconfigure(const Options& options) {
  throw_if_inherited(*this);
  check_restart(fixed_options_, options, lanes_);
  // The lanes keep their ceilings and workers, whether or not the options repeat them.
  Options with_ceilings = options;
  for (const auto& lane : lanes_) {
    const std::size_t index = lane->spec().index;
    LaneOptions& each = index < partition_count(options)
                            ? with_ceilings.each
                            : with_ceilings.lanes[index - partition_count(options)];
    each.max_concurrency_ceiling = lane->spec().most_slots;
  }
  validate(with_ceilings);

  const std::vector<int> shares = shares_of(options);
  std::vector<TaskList> ended(lanes_.size());
  {
    const std::lock_guard lock(reconfigure_mutex_);
    for (const auto& lane : lanes_) {
      if (live_options_of(lane_options(options, lane->spec().index)).is_fair) {
        lane->locked().prepare_fair();
      }
    }
    shared_pool().lanes().set_shares(shares);
    for (const auto& lane : lanes_) {
      const std::size_t index = lane->spec().index;
      apply_options(*lane, LaneLock(*lane, ended[index]),
                    live_options_of(lane_options(options, index)));
    }
  }
  bulk_drop_.finish(ended);
}

}  // namespace bulkhead::detail
