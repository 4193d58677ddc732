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
constexpr std::size_t max_dependencies = 256;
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

config::Fields phase_fields(Phase& phase) {
  return {
      {"speed", [&phase](const Value& value) { phase.speed = value.number(0.001, 1'000); }},
      count_field("best_concurrency", phase.best_concurrency, 1'000'000),
      {"congestion", [&phase](const Value& value) { phase.congestion = value.number(0, 4); }},
  };
}

/// A change keeps the values that it does not give.
Phase read_change(const Value& table, const Phase& before, Time duration) {
  Phase phase = before;
  config::Fields fields = phase_fields(phase);
  fields.push_back(time_field("at", phase.at));
  table.read(fields);
  if (phase.at <= before.at || phase.at >= duration) {
    table.fail_at("at", fmt::format("each change needs a time after {} and before the end at {}",
                                    before.at == Time(0) ? "0s" : config::duration_text(before.at),
                                    config::duration_text(duration)));
  }
  return phase;
}

void add_dependency(Scenario& scenario, const Value& table) {
  Dependency dependency{.phases = {Phase()}};
  std::vector<Value> changes;
  config::Fields fields = phase_fields(dependency.phases.front());
  fields.push_back({"name", [&](const Value& value) { dependency.name = value.text(); }});
  fields.push_back({"changes", [&](const Value& value) { changes = value.list(); }});
  table.read(fields);
  if (dependency.name.empty() ||
      std::ranges::count(scenario.dependencies, dependency.name, &Dependency::name) != 0) {
    table.fail_at("name", "each dependency needs a name of its own");
  }
  for (const Value& change : changes) {
    dependency.phases.push_back(read_change(change, dependency.phases.back(), scenario.duration));
  }
  scenario.dependencies.push_back(std::move(dependency));
}

std::size_t dependency_named(const Value& value, const std::vector<Dependency>& dependencies) {
  const auto found = std::ranges::find(dependencies, value.text(), &Dependency::name);
  if (found == dependencies.end()) {
    value.fail("no [[dependencies]] table is named " + config::quoted(value.text()));
  }
  return static_cast<std::size_t>(found - dependencies.begin());
}

/// A table's text is copied for each of its tenants, so its length is bounded.
std::string bounded_text(const Value& value) {
  std::string text = value.key();
  if (text.empty() || text.size() > max_name_bytes) {
    value.fail("must have 1 to 1,024 bytes");
  }
  return text;
}

/// One `[[tenants]]` table, which stands for `count` tenants.
struct TenantEntry {
  Tenant tenant;
  int count = 1;
};

TenantEntry read_tenant(const Value& table, const Scenario& scenario) {
  TenantEntry entry;
  Tenant& tenant = entry.tenant;
  table.read({
      {"name", [&](const Value& value) { tenant.name = bounded_text(value); }},
      {"key", [&](const Value& value) { tenant.key = bounded_text(value); }},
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
      {"priority", [&](const Value& value) { tenant.priority = value.integer(); }},
      {"strand", [&](const Value& value) { tenant.strand = value.integer(0); }},
      {"label", [&](const Value& value) { tenant.label = bounded_text(value); }},
      {"bytes", [&](const Value& value) { tenant.bytes = value.bytes(); }},
      time_field("delay", tenant.delay),
      {"join", [&](const Value& value) { tenant.join = value.boolean(); }},
      {"dependency",
       [&](const Value& value) {
         tenant.dependency = dependency_named(value, scenario.dependencies);
       }},
      time_field("latency_goal", tenant.latency_goal),
  });
  if (tenant.name.empty()) {
    table.fail_at("name", "each tenant needs a name");
  }
  if (tenant.key.empty()) {
    tenant.key = tenant.name;
  }
  if (tenant.dependency && tenant.block == Time(0)) {
    table.fail_at("block", "a tenant with a dependency needs block, the length of a call");
  }
  if (tenant.rate == 0) {
    table.fail_at("rate", "each tenant needs a rate, in tasks a second");
  }
  tenant.stop = std::min(tenant.stop, scenario.duration);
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
    const auto [model, count] = read_tenant(table, scenario);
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
      const std::string suffix = count == 1 ? "" : fmt::format("-{}", number);
      tenant.name += suffix;
      tenant.key += suffix;
      if (!names.insert(tenant.name).second) {
        table.fail_at("name", "two tenants are named " + config::quoted(tenant.name));
      }
      if (!has_partitions && !pinned.contains(tenant.key)) {
        table.fail_at(tenant.key == tenant.name ? "name" : "key",
                      "no lane takes " + config::quoted(tenant.key) +
                          ": add it to a lane's keys, or set partitions");
      }
    }
  }
}

std::vector<Comparison> read_comparisons(const Value& list) {
  std::vector<Comparison> comparisons;
  for (const Value& item : list.list()) {
    const auto comparison = static_cast<Comparison>(item.choice(
        {"shared_pool", "normal_cpu", "plain_lanes", "fair_lanes", "no_overload_control"}));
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
  std::vector<Value> dependencies;
  const config::Fields fields{
      {"title", [&](const Value& value) { scenario.title = value.text(); }},
      time_field("duration", scenario.duration, std::chrono::microseconds(1)),
      time_field("grace", scenario.grace, Time(0)),
      {"seed", [&](const Value& value) { scenario.seed = value.integer(0); }},
      {"compare", [&](const Value& value) { scenario.compare = read_comparisons(value); }},
      {"tenants", [&](const Value& value) { tenants = value.list(); }},
      {"dependencies", [&](const Value& value) { dependencies = value.list(); }},
  };
  scenario.options = lanes.value_or(config::read_options(root, fields));
  if (tenants.empty()) {
    root.fail_at("tenants", "a scenario needs at least one [[tenants]] table");
  }
  if (dependencies.size() > max_dependencies) {
    root.fail_at("dependencies", "a scenario may have at most 256 dependencies");
  }
  for (const Value& table : dependencies) {
    add_dependency(scenario, table);
  }
  add_tenants(scenario, tenants);
  return scenario;
}

}  // namespace bulkhead::cli
