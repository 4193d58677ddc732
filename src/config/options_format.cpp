#include <bulkhead/config.hpp>
#include <bulkhead/config_reader.hpp>
#include <bulkhead/config_units.hpp>

#include <array>
#include <utility>

namespace bulkhead {
namespace config {
namespace {

using Partitioner = decltype(Options::partitioner);

constexpr std::array<std::string_view, 3> cpu_class_names{"normal", "latency", "background"};
constexpr std::array<std::string_view, 2> partitioner_names{"hash", "jump"};
constexpr std::array partitioners{&hash_partitioner, &jump_partitioner};

/// Calls `visit(name, member)` for each field, so that reading and writing share one list.
template <class Visit>
void for_each_field(const LaneOptions& /*tag*/, Visit visit) {
  visit("name", &LaneOptions::name);
  visit("max_concurrency", &LaneOptions::max_concurrency);
  visit("queue_capacity", &LaneOptions::queue_capacity);
  visit("keys", &LaneOptions::keys);
  visit("max_wait", &LaneOptions::max_wait);
  visit("spare_workers", &LaneOptions::spare_workers);
  visit("workers", &LaneOptions::workers);
  visit("share", &LaneOptions::share);
  visit("cpu", &LaneOptions::cpu);
  visit("affinity", &LaneOptions::affinity);
  visit("stack_size", &LaneOptions::stack_size);
  visit("max_concurrency_ceiling", &LaneOptions::max_concurrency_ceiling);
  visit("queue_capacity_ceiling", &LaneOptions::queue_capacity_ceiling);
  visit("fair", &LaneOptions::fair);
  visit("per_key", &LaneOptions::per_key);
  visit("target_wait", &LaneOptions::target_wait);
  visit("min_concurrency", &LaneOptions::min_concurrency);
  visit("max_bytes", &LaneOptions::max_bytes);
}

template <class Visit>
void for_each_field(const KeyLimits& /*tag*/, Visit visit) {
  visit("max_concurrency", &KeyLimits::max_concurrency);
  visit("queue_capacity", &KeyLimits::queue_capacity);
}

/// Every field but `each` and `lanes`, which are tables.
template <class Visit>
void for_each_field(const Options& /*tag*/, Visit visit) {
  visit("name", &Options::name);
  visit("partitions", &Options::partitions);
  visit("partitioner", &Options::partitioner);
  visit("shared_workers", &Options::shared_workers);
  visit("hand_size", &Options::hand_size);
}

void read(const Value& value, bool& field) { field = value.boolean(); }
void read(const Value& value, int& field) { field = value.integer(); }
void read(const Value& value, std::size_t& field) { field = value.bytes(); }
void read(const Value& value, std::string& field) { field = value.key(); }
void read(const Value& value, Duration& field) { field = value.duration(); }
void read(const Value& value, CpuClass& field) {
  field = static_cast<CpuClass>(value.choice({cpu_class_names.begin(), cpu_class_names.end()}));
}
void read(const Value& value, Partitioner& field) {
  field = partitioners.at(value.choice({partitioner_names.begin(), partitioner_names.end()}));
}
void read(const Value& value, KeyLimits& field);
void read(const Value& value, LaneOptions& field);
template <class T>
void read(const Value& value, std::optional<T>& field) {
  read(value, field.emplace());
}
template <class T>
void read(const Value& value, std::vector<T>& field) {
  for (const Value& item : value.list()) {
    read(item, field.emplace_back());
  }
}

template <class T>
Field field_for(std::string_view name, T& target) {
  return {name, [&target](const Value& value) { read(value, target); }};
}

template <class Table>
Fields fields_of(Table& table) {
  Fields fields;
  for_each_field(table, [&](std::string_view name, auto member) {
    fields.push_back(field_for(name, table.*member));
  });
  return fields;
}

void read(const Value& value, KeyLimits& field) { value.read(fields_of(field)); }
void read(const Value& value, LaneOptions& field) { value.read(fields_of(field)); }

std::string write(bool value) { return value ? "true" : "false"; }
std::string write(int value) { return std::to_string(value); }
std::string write(std::size_t value) { return std::to_string(value); }
std::string write(const std::string& value) { return config::quoted(value); }
std::string write(Duration value) { return config::quoted(duration_text(value)); }
std::string write(CpuClass value) {
  return config::quoted(cpu_class_names.at(static_cast<std::size_t>(value)));
}
std::string write(const Partitioner& value) {
  const auto* function = value.target<decltype(partitioners)::value_type>();
  for (std::size_t i = 0; function != nullptr && i < partitioners.size(); ++i) {
    if (*function == partitioners.at(i)) {
      return config::quoted(partitioner_names.at(i));
    }
  }
  if (value) {
    throw std::invalid_argument("bulkhead: TOML cannot hold a partitioner of your own");
  }
  return "";
}
template <class T>
std::string write(const std::optional<T>& value) {
  return value ? write(*value) : "";
}
template <class T>
std::string write(const std::vector<T>& values) {
  std::string items;
  for (const T& value : values) {
    items.append(items.empty() ? "" : ", ").append(write(value));
  }
  return "[" + items + "]";
}
std::string write(const KeyLimits& value);

/// "name = value" and `separator`, for each field that differs from its default.
template <class Table>
std::string write_fields(const Table& table, std::string_view separator = "\n") {
  const Table defaults;
  std::string lines;
  for_each_field(table, [&](std::string_view name, auto member) {
    if (const std::string text = write(table.*member); text != write(defaults.*member)) {
      lines.append(name).append(" = ").append(text).append(separator);
    }
  });
  return lines;
}

/// An inline table, because the reader limits how many dotted keys a file may have.
std::string write(const KeyLimits& value) {
  const std::string fields = write_fields(value, ", ");
  return "{ " + fields.substr(0, fields.rfind(',')) + " }";
}

}  // namespace

Options read_options(const Value& root, const Fields& more) {
  Options options;
  Fields fields = fields_of(options);
  fields.push_back(field_for("each", options.each));
  fields.push_back(field_for("lanes", options.lanes));
  fields.insert(fields.end(), more.begin(), more.end());
  root.read(fields);
  try {
    validate(options);
  } catch (const InvalidOption& error) {
    constexpr std::string_view prefix = "bulkhead: ";
    const std::string cause = error.what();
    root.fail_at(error.path(), cause.starts_with(prefix) ? cause.substr(prefix.size()) : cause);
  }
  return options;
}

}  // namespace config

Options load_options(const std::filesystem::path& file) {
  return config::read_options(config::Value::load(file));
}

Options parse_options(std::string_view toml, std::string source) {
  return config::read_options(config::Value::parse(toml, std::move(source)));
}

std::string to_toml(const Options& options) {
  std::string toml = config::write_fields(options);
  if (const std::string each = config::write_fields(options.each); !each.empty()) {
    toml.append(toml.empty() ? "" : "\n").append("[each]\n").append(each);
  }
  for (const LaneOptions& lane : options.lanes) {
    toml.append(toml.empty() ? "" : "\n").append("[[lanes]]\n").append(config::write_fields(lane));
  }
  return toml;
}

}  // namespace bulkhead
