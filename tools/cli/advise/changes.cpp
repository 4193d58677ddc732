#include "advise/changes.hpp"

#include <bulkhead/config.hpp>
#include <bulkhead/config_reader.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

namespace bulkhead::cli {
namespace {

void resize(LaneOptions& lane, const Size& size) {
  lane.max_concurrency = size.max_concurrency;
  lane.queue_capacity = size.queue_capacity;
  if (lane.max_concurrency_ceiling) {
    lane.max_concurrency_ceiling = std::max(*lane.max_concurrency_ceiling, size.max_concurrency);
  }
  if (lane.queue_capacity_ceiling) {
    lane.queue_capacity_ceiling = std::max(*lane.queue_capacity_ceiling, size.queue_capacity);
  }
  if (lane.workers || lane.max_concurrency_ceiling.value_or(size.max_concurrency) != size.workers) {
    lane.workers = size.workers;
  }
}

std::string changed_fields(const Size& from, const Size& to) {
  const auto field = [&](std::string_view name, int Size::*member) {
    return from.*member == to.*member ? "" : fmt::format("{} = {}\n", name, to.*member);
  };
  return field("max_concurrency", &Size::max_concurrency) + field("workers", &Size::workers) +
         field("queue_capacity", &Size::queue_capacity);
}

std::string pins_to_fill_in(const Advice& advice) {
  std::string toml;
  for (const Pin& pin : advice.pins) {
    if (pin.key.empty()) {
      // The partition's ceiling may allow more workers than slots, but this lane has no ceiling.
      const int workers = std::min(pin.size.workers, pin.size.max_concurrency);
      toml += fmt::format(
          "\n# Fill in the first key of executor.lane({}).hot_keys(), and uncomment:\n"
          "# [[lanes]]\n# name = {}\n# keys = [\"\"]\n"
          "# max_concurrency = {}\n# workers = {}\n# queue_capacity = {}\n",
          config::quoted(pin.partition), config::quoted("hot-key-of-" + pin.partition),
          pin.size.max_concurrency, workers, pin.size.queue_capacity);
    }
  }
  return toml;
}

}  // namespace

std::string changed_toml(Options options, const Advice& advice, const Observation& observation) {
  std::unordered_map<std::string, std::size_t> indices;
  for (const LaneOptions& lane : options.lanes) {
    indices.emplace(lane.name, indices.size());
  }
  for (const Resize& change : advice.lanes) {
    if (!indices.contains(change.lane)) {
      throw std::invalid_argument("the configuration has no lane named " + change.lane);
    }
    resize(options.lanes[indices[change.lane]], change.to);
  }
  for (const Pin& pin : advice.pins) {
    options.partitions = observation.partitions;  // With a named lane, unset means no partitions.
    if (!pin.key.empty()) {
      LaneOptions& lane = options.lanes.emplace_back(options.each);
      lane.name = "pinned-" + pin.key;
      while (!indices.emplace(lane.name, indices.size()).second) {
        lane.name += "-2";
      }
      lane.keys = {pin.key};
      resize(lane, pin.size);
    }
  }
  if (advice.each) {
    resize(options.each, advice.each->to);
  }
  options.shared_workers = advice.shared_workers.value_or(options.shared_workers);
  try {
    validate(options);
  } catch (const InvalidOption& error) {
    throw std::runtime_error(std::string("the load needs more than an executor can have: ") +
                             error.what());
  }
  const std::string toml = to_toml(options) + pins_to_fill_in(advice);
  return toml.empty() ? "# Every option has its default.\n" : toml;
}

std::string toml_of_changes(const Advice& advice, const Observation& observation) {
  std::string toml =
      "# Only the fields to change. A ceiling below its new limit must rise too.\n"
      "# With --config FILE you get the whole file.\n";
  if (!advice.pins.empty()) {
    toml += fmt::format("partitions = {}\n", observation.partitions);
  }
  if (advice.shared_workers) {
    toml += fmt::format("shared_workers = {}\n", *advice.shared_workers);
  }
  if (advice.each) {
    toml += "\n[each]\n" + changed_fields(advice.each->from, advice.each->to);
  }
  for (const Resize& change : advice.lanes) {
    toml += fmt::format("\n[[lanes]]\nname = {}\n{}", config::quoted(change.lane),
                        changed_fields(change.from, change.to));
  }
  return toml + pins_to_fill_in(advice);
}

}  // namespace bulkhead::cli
