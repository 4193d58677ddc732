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

void turn_on(LaneOptions& lane, const Safeguards& safeguards) {
  lane.fair = lane.fair || safeguards.fair;
  if (safeguards.target_wait) {
    lane.target_wait = *safeguards.target_wait;
  }
  if (safeguards.min_concurrency) {
    lane.min_concurrency = safeguards.min_concurrency;
  }
  if (safeguards.max_bytes) {
    lane.max_bytes = safeguards.max_bytes;
  }
}

void apply_change(LaneOptions& lane, const LaneChange& change) {
  if (change.to != change.from) {
    resize(lane, change.to);
  }
  turn_on(lane, change.safeguards);
}

std::string changed_fields(const LaneChange& change) {
  const auto field = [&](std::string_view name, int Size::*member) {
    const int value = change.to.*member;
    return change.from.*member == value ? "" : fmt::format("{} = {}\n", name, value);
  };
  Options options;
  turn_on(options.each, change.safeguards);
  const std::string table = to_toml(options);  // "[each]" and its fields, or nothing.
  return field("max_concurrency", &Size::max_concurrency) + field("workers", &Size::workers) +
         field("queue_capacity", &Size::queue_capacity) + table.substr(table.find('\n') + 1);
}

}  // namespace

std::string changed_toml(Options options, const Advice& advice) {
  std::unordered_map<std::string, std::size_t> indices;
  for (const LaneOptions& lane : options.lanes) {
    indices.emplace(lane.name, indices.size());
  }
  for (const LaneChange& change : advice.lanes) {
    if (!indices.contains(change.lane)) {
      throw std::invalid_argument("the configuration has no lane named " + change.lane);
    }
    apply_change(options.lanes[indices[change.lane]], change);
  }
  if (advice.each) {
    apply_change(options.each, *advice.each);
  }
  options.shared_workers = advice.shared_workers.value_or(options.shared_workers);
  try {
    validate(options);
  } catch (const InvalidOption& error) {
    throw std::runtime_error(std::string("the load needs more than an executor can have: ") +
                             error.what());
  }
  const std::string toml = to_toml(options);
  return toml.empty() ? "# Every option has its default.\n" : toml;
}

std::string toml_of_changes(const Advice& advice) {
  std::string toml =
      "# Only the fields to change. A ceiling below its new limit must rise too.\n"
      "# With --config FILE you get the whole file.\n";
  if (advice.shared_workers) {
    toml += fmt::format("shared_workers = {}\n", *advice.shared_workers);
  }
  if (advice.each) {
    toml += "\n[each]\n" + changed_fields(*advice.each);
  }
  for (const LaneChange& change : advice.lanes) {
    toml += fmt::format("\n[[lanes]]\nname = {}\n{}", config::quoted(change.lane),
                        changed_fields(change));
  }
  return toml;
}

}  // namespace bulkhead::cli
