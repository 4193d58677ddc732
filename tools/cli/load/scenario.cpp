#include "load/scenario.hpp"

#include <bulkhead/config_reader.hpp>
#include <bulkhead/config_units.hpp>

#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace bulkhead::cli {
namespace {

using config::Value;

// A run keeps 40 bytes for each task, and a few rows for each tenant.
constexpr double max_tasks = 10'000'000;
constexpr int max_tenants = 65'536;
constexpr std::size_t max_name_bytes = 1'024;

template <class Target>
config::Field time_field(std::string_view name, Target& target, Time least = Time(1)) {
  return {name, [&target, least](const Value& value) {
            const Time time = value.duration();
            if (time < least || time > std::chrono::hours(1)) {
              value.fail("must be from " +
                         (least == Time(0) ? "0s" : config::duration_text(least)) + " to 1h");
            }
            target = time;
          }};
}

config::Field count_field(std::string_view name, int& target, int most) {
  return {name, [&target, most](const Value& value) { target = value.integer(1, most); }};
}

/// One `[[tenants]]` table, which stands for `count` tenants.
struct TenantEntry {
  Tenant tenant;
  int count = 1;
};

TenantEntry read_tenant(const Value& table, Time duration) {
  TenantEntry entry;
  Tenant& tenant = entry.tenant;
  table.read({
      {"name", [&](const Value& value) { tenant.name = value.key(); }},
      count_field("count", entry.count, max_tenants),
      {"rate", [&](const Value& value) { tenant.rate = value.number(0.001, max_tasks); }},
      count_field("burst", tenant.burst, 1'000'000),
      {"arrivals",
       [&](const Value& value) {
         tenant.even = value.choice({"random", "even"}) == 1;
       }},
      time_field("start", tenant.start, Time(0)),
      time_field("stop", tenant.stop),
      time_field("cpu", tenant.cpu, Time(0)),
      time_field("block", tenant.block, Time(0)),
      count_field("weight", tenant.weight, 1'000'000),
      time_field("max_wait", tenant.max_wait),
      time_field("timeout", tenant.timeout),
      time_field("deadline", tenant.deadline),
  });
  if (tenant.name.empty() || tenant.name.size() > max_name_bytes) {
    table.fail_at("name", "each tenant needs a name of 1 to 1,024 bytes, which is its key");
  }
  if (tenant.rate == 0) {
    table.fail_at("rate", "each tenant needs a rate, in tasks a second");
  }
  tenant.stop = std::min(tenant.stop, duration);
  if (tenant.start >= tenant.stop) {
    table.fail_at("start", "must be less than " + config::duration_text(tenant.stop) +
                               ", which is when the tenant stops or the scenario ends");
  }
  return entry;
}

void add_tenants(Scenario& scenario, const std::vector<Value>& tables) {
  const Options& options = scenario.options;
  const bool has_partitions = options.partitions.has_value() || options.lanes.empty();
  std::unordered_set<std::string_view> pinned;
  for (const LaneOptions& lane : options.lanes) {
    pinned.insert(lane.keys.begin(), lane.keys.end());
  }

  std::unordered_set<std::string> names;
  double tasks = 0;
  for (const Value& table : tables) {
    const auto [model, count] = read_tenant(table, scenario.duration);
    tasks +=
        count * std::max<double>(model.burst, model.rate * in_seconds(model.stop - model.start));
    if (tasks > max_tasks) {
      table.fail_at("rate", "the scenario would pass the limit of 10 million tasks");
    }
    if (std::ssize(names) + count > max_tenants) {
      table.fail_at("count", "the scenario would pass the limit of 65,536 tenants");
    }
    for (int number = 1; number <= count; ++number) {
      Tenant& tenant = scenario.tenants.emplace_back(model);
      tenant.name += count == 1 ? "" : fmt::format("-{}", number);
      if (!names.insert(tenant.name).second) {
        table.fail_at("name", "two tenants are named " + config::quoted(tenant.name));
      }
      if (!has_partitions && !pinned.contains(tenant.name)) {
        table.fail_at("name", "no lane takes " + config::quoted(tenant.name) +
                                  ": add it to a lane's keys, or set partitions");
      }
    }
  }
}

std::vector<Comparison> read_comparisons(const Value& list) {
  std::vector<Comparison> comparisons;
  for (const Value& item : list.list()) {
    const auto comparison = static_cast<Comparison>(item.choice({"shared_pool", "normal_cpu"}));
    if (std::ranges::count(comparisons, comparison) != 0) {
      item.fail("is in the list twice");
    }
    comparisons.push_back(comparison);
  }
  return comparisons;
}

}  // namespace

Scenario read_scenario(const Value& root, const std::optional<Options>& lanes) {
  Scenario scenario;
  std::vector<Value> tenants;
  const config::Fields fields{
      {"title", [&](const Value& value) { scenario.title = value.text(); }},
      time_field("duration", scenario.duration, std::chrono::microseconds(1)),
      time_field("grace", scenario.grace, Time(0)),
      {"seed", [&](const Value& value) { scenario.seed = value.integer(0); }},
      {"compare", [&](const Value& value) { scenario.compare = read_comparisons(value); }},
      {"tenants", [&](const Value& value) { tenants = value.list(); }},
  };
  scenario.options = lanes.value_or(config::read_options(root, fields));
  if (tenants.empty()) {
    root.fail_at("tenants", "a scenario needs at least one [[tenants]] table");
  }
  add_tenants(scenario, tenants);
  return scenario;
}

}  // namespace bulkhead::cli
