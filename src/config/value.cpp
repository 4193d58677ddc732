#include "config/value.hpp"

#include <bulkhead/config.hpp>

#include "config/source_text.hpp"
#include "config/units.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace bulkhead::config {

struct Document {
  std::string source;
  toml::table root;
};

namespace {

std::string written(const toml::node& node) {
  // Letters stay readable. The control characters beyond ASCII start with one of these bytes.
  const bool harmless = node.value_or(std::string()).find_first_of("\xC2\xE2") == std::string::npos;
  std::ostringstream out;
  out << toml::toml_formatter(
      node, harmless ? toml::format_flags::allow_unicode_strings : toml::format_flags::none);
  return std::move(out).str();
}

std::string described(const toml::node& node) {
  if (!node.is_value()) {
    return node.is_array() ? "a list" : "a table";
  }
  const std::string text = written(node);
  return text.size() <= longest_quote ? text : "a long string";
}

template <class Names, class NameOf>
std::string listed(const Names& names, NameOf name_of) {
  std::string list;
  for (const auto& each : names) {
    list.append(list.empty() ? "" : ", ").append(std::invoke(name_of, each));
  }
  return list;
}

}  // namespace

struct Value::Place {
  std::shared_ptr<const Document> document;
  const toml::node* node;
  std::string path;

  [[nodiscard]] std::string path_to(std::string_view field) const {
    return (path.empty() ? "" : path + ".").append(field);
  }
};

Value::Value(Place place) : place_(std::make_shared<Place>(std::move(place))) {}

Value Value::load(const std::filesystem::path& file) { return parse(read_text(file), file); }

Value Value::parse(std::string_view text, std::string source) {
  check_limits(text, source);
  try {
    toml::table root = toml::parse(text);
    auto document = std::make_shared<Document>(Document{std::move(source), std::move(root)});
    return Value({document, &document->root, ""});
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    const std::string complaint(error.description());
    throw ConfigError(source, line, "",
                      "not valid TOML: " + complaint + hint_for(text, line, complaint));
  }
}

std::string Value::text() const {
  if (!place_->node->is_string()) {
    expected("a string in quotes");
  }
  return place_->node->as_string()->get();
}

int Value::integer(int least, int most) const {
  if (!place_->node->is_integer()) {
    expected("a whole number");
  }
  const std::int64_t value = place_->node->as_integer()->get();
  if (value < least || value > most) {
    expected("a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return static_cast<int>(value);
}

double Value::number(double least, double most) const {
  const std::optional<double> value = place_->node->value<double>();
  if (!value || !(*value >= least && *value <= most)) {
    std::ostringstream range;
    range << "a number from " << std::setprecision(9) << least << " to " << most;
    expected(range.str());
  }
  return *value;
}

std::chrono::nanoseconds Value::duration() const {
  const auto value = parse_duration(place_->node->value_or(std::string_view()));
  if (!value) {
    expected(R"(a duration with a unit (ns, us, ms, s, m, h or d), such as "250ms" or "1.5s")");
  }
  return *value;
}

std::size_t Value::bytes() const {
  if (const auto* count = place_->node->as_integer(); count != nullptr && count->get() >= 0) {
    return static_cast<std::size_t>(count->get());
  }
  const auto value = parse_size(place_->node->value_or(std::string_view()));
  if (!value) {
    expected(R"(a number of bytes, or a size with a unit such as "256KiB" or "8MiB")");
  }
  return *value;
}

std::size_t Value::choice(const std::vector<std::string_view>& names) const {
  const auto found = std::ranges::find(names, place_->node->value_or(std::string_view()));
  if (found == names.end()) {
    expected("one of " + listed(names, quoted));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::string Value::key() const {
  const auto* integer = place_->node->as_integer();
  return integer != nullptr ? std::to_string(integer->get()) : text();
}

std::vector<Value> Value::list() const {
  if (place_->node->is_table()) {
    fail("expected a list, not a table: write [[" + place_->path + "]] above each entry");
  }
  if (!place_->node->is_array()) {
    expected("a list in square brackets");
  }
  std::vector<Value> items;
  for (const toml::node& item : *place_->node->as_array()) {
    const std::string path = place_->path + "[" + std::to_string(items.size()) + "]";
    items.push_back(Value({place_->document, &item, path}));
  }
  return items;
}

void Value::read(const Fields& fields) const {
  if (!place_->node->is_table()) {
    expected("a table");
  }
  for (const auto& [name, node] : *place_->node->as_table()) {
    const Value entry({place_->document, &node, place_->path_to(name.str())});
    const auto field = std::ranges::find(fields, name.str(), &Field::name);
    if (field == fields.end()) {
      entry.fail("unknown field; the fields here are " + listed(fields, &Field::name));
    }
    field->read(entry);
  }
}

void Value::fail(const std::string& cause) const {
  throw ConfigError(place_->document->source, place_->node->source().begin.line, place_->path,
                    cause);
}

void Value::fail_at(const std::string& path, const std::string& cause) const {
  const toml::node* nearest = place_->node;
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find_first_of(".[", end + 1);
    if (const toml::node* node = toml::at_path(*place_->node, path.substr(0, end)).node()) {
      nearest = node;
    }
  }
  Value({place_->document, nearest, place_->path_to(path)}).fail(cause);
}

void Value::expected(const std::string& what) const {
  fail("expected " + what + ", not " + described(*place_->node));
}

std::string quoted(std::string_view text) {
  std::string result = written(toml::value<std::string>(std::string(text)));
  // The formatter does not report bytes that are not UTF-8, but they do not read back.
  try {
    if (toml::parse("text = " + result)["text"] == text) {
      return result;
    }
  } catch (const toml::parse_error&) {
    // Reported below.
  }
  throw std::invalid_argument("bulkhead: TOML cannot hold a name or key that is not UTF-8");
}

}  // namespace bulkhead::config
