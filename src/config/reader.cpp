#include <bulkhead/config.hpp>
#include <bulkhead/config_reader.hpp>
#include <bulkhead/config_units.hpp>

#include "config/source_text.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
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

/// Whether the text has a control, bidirectional or zero-width character beyond ASCII, which toml++
/// would write unescaped. UTF-8 sorts as its code points do.
bool has_hidden_characters(std::string_view text) {
  using Range = std::pair<std::string_view, std::string_view>;
  constexpr std::array hidden{Range{"\u0080", "\u009f"}, Range{"\u200b", "\u200f"},
                              Range{"\u2028", "\u202e"}, Range{"\u2060", "\u206f"}};
  for (; !text.empty(); text.remove_prefix(1)) {
    for (const auto& [first, last] : hidden) {
      if (const std::string_view head = text.substr(0, first.size());
          head >= first && head <= last) {
        return true;
      }
    }
  }
  return false;
}

std::string to_text(const toml::node& node) {
  const bool keep_unicode = !has_hidden_characters(node.value_or(std::string_view()));
  std::ostringstream out;
  out << toml::toml_formatter(
      node, keep_unicode ? toml::format_flags::allow_unicode_strings : toml::format_flags::none);
  return std::move(out).str();
}

std::string describe(const toml::node& node) {
  if (!node.is_value()) {
    return node.is_array() ? "a list" : "a table";
  }
  const std::string text = to_text(node);
  return text.size() <= longest_quote ? text : "a long string";
}

template <class Names, class NameOf>
std::string join(const Names& names, NameOf name_of) {
  std::string list;
  for (const auto& each : names) {
    list.append(list.empty() ? "" : ", ").append(std::invoke(name_of, each));
  }
  return list;
}

}  // namespace

struct Value::Node {
  std::shared_ptr<const Document> document;
  const toml::node* value;
  std::string path;

  [[nodiscard]] std::string path_to(std::string_view field) const {
    return (path.empty() ? "" : path + ".").append(field);
  }
};

Value::Value(Node node) : node_(std::make_shared<Node>(std::move(node))) {}

Value Value::load(const std::filesystem::path& file) { return parse(read_text(file), file); }

Value Value::parse(std::string_view text, std::string source) {
  check_limits(text, source);
  try {
    toml::table root = toml::parse(text);
    auto document = std::make_shared<Document>(Document{std::move(source), std::move(root)});
    return Value({document, &document->root, ""});
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    const std::string message(error.description());
    throw ConfigError(source, line, "",
                      "not valid TOML: " + message + hint_for(text, line, message));
  }
}

std::string Value::text() const {
  if (!node_->value->is_string()) {
    expected("a string in quotes");
  }
  return node_->value->as_string()->get();
}

bool Value::boolean() const {
  if (!node_->value->is_boolean()) {
    expected("true or false");
  }
  return node_->value->as_boolean()->get();
}

int Value::integer(int least, int most) const {
  if (!node_->value->is_integer()) {
    expected("a whole number");
  }
  const std::int64_t value = node_->value->as_integer()->get();
  if (value < least || value > most) {
    expected("a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return static_cast<int>(value);
}

double Value::number(double least, double most) const {
  const std::optional<double> value = node_->value->value<double>();
  if (!value || !(*value >= least && *value <= most)) {
    std::ostringstream range;
    range << "a number from " << std::setprecision(9) << least << " to " << most;
    expected(range.str());
  }
  return *value;
}

std::chrono::nanoseconds Value::duration() const {
  const auto value = parse_duration(node_->value->value_or(std::string_view()));
  if (!value) {
    expected(R"(a duration with a unit (ns, us, ms, s, m, h or d), such as "250ms" or "1.5s")");
  }
  return *value;
}

std::size_t Value::bytes() const {
  if (const auto* count = node_->value->as_integer(); count != nullptr && count->get() >= 0) {
    return static_cast<std::size_t>(count->get());
  }
  const auto value = parse_size(node_->value->value_or(std::string_view()));
  if (!value) {
    expected(R"(a number of bytes, or a size with a unit such as "256KiB" or "8MiB")");
  }
  return *value;
}

std::size_t Value::choice(const std::vector<std::string_view>& names) const {
  const auto found = std::ranges::find(names, node_->value->value_or(std::string_view()));
  if (found == names.end()) {
    expected("one of " + join(names, quoted));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::string Value::key() const {
  const auto* integer = node_->value->as_integer();
  return integer != nullptr ? std::to_string(integer->get()) : text();
}

std::vector<Value> Value::list() const {
  if (node_->value->is_table()) {
    fail("expected a list, not a table: write [[" + node_->path + "]] above each entry");
  }
  if (!node_->value->is_array()) {
    expected("a list in square brackets");
  }
  std::vector<Value> items;
  for (const toml::node& item : *node_->value->as_array()) {
    const std::string path = node_->path + "[" + std::to_string(items.size()) + "]";
    items.push_back(Value({node_->document, &item, path}));
  }
  return items;
}

void Value::read(const Fields& fields) const {
  if (!node_->value->is_table()) {
    expected("a table");
  }
  for (const auto& [name, node] : *node_->value->as_table()) {
    const Value entry({node_->document, &node, node_->path_to(name.str())});
    const auto field = std::ranges::find(fields, name.str(), &Field::name);
    if (field == fields.end()) {
      entry.fail("unknown field; the fields here are " + join(fields, &Field::name));
    }
    field->read(entry);
  }
}

void Value::fail(const std::string& cause) const {
  throw ConfigError(node_->document->source, node_->value->source().begin.line, node_->path, cause);
}

void Value::fail_at(const std::string& path, const std::string& cause) const {
  const toml::node* nearest = node_->value;
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find_first_of(".[", end + 1);
    if (const toml::node* node = toml::at_path(*node_->value, path.substr(0, end)).node()) {
      nearest = node;
    }
  }
  Value({node_->document, nearest, node_->path_to(path)}).fail(cause);
}

void Value::expected(const std::string& what) const {
  fail("expected " + what + ", not " + describe(*node_->value));
}

std::string quoted(std::string_view text) {
  std::string result = to_text(toml::value<std::string>(std::string(text)));
  // toml++ writes invalid UTF-8 without an error, so check that the result parses back to `text`.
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
