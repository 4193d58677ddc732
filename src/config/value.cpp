#include "config/value.hpp"

#include <bulkhead/config.hpp>

#include "config/units.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <system_error>
#include <utility>

namespace bulkhead {
namespace {

std::string locate(const std::string& file, std::size_t line, const std::string& field) {
  return file + (line == 0 ? "" : ":" + std::to_string(line)) + ": " +
         (field.empty() ? "" : field + ": ");
}

/// A message may quote the file, and must still be one harmless line in a log.
std::string one_line(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte == '\x7f'; }, ' ');
  return text;
}

}  // namespace

ConfigError::ConfigError(std::string file, std::size_t line, std::string field,
                         const std::string& cause)
    : std::runtime_error(one_line(locate(file, line, field) + cause)),
      file_(std::move(file)),
      line_(line),
      field_(std::move(field)) {}

namespace config {

struct Document {
  std::string source;
  toml::table root;
};

namespace {

constexpr std::size_t longest_quote = 80;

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

void check_size(std::size_t bytes, const std::string& source) {
  if (bytes > max_config_bytes) {
    throw ConfigError(source, 0, "", "larger than the limit of 16 MB");
  }
}

/// toml++ recurses once for each part of a dotted key, until the stack runs out. Many dots in a
/// row are no key, and a list of dotted strings has commas.
void check_depth(std::string_view text, const std::string& source) {
  constexpr std::size_t most_dots = 256;
  std::size_t line = 1;
  std::size_t dots = 0;
  char previous = '\n';
  for (const char byte : text) {
    line += byte == '\n' ? 1 : 0;
    dots = byte == '\n' || byte == ',' ? 0 : dots + (byte == '.' && previous != '.' ? 1 : 0);
    previous = byte;
    if (dots > most_dots) {
      throw ConfigError(source, line, "", "a dotted key has more than 256 parts");
    }
  }
}

/// The parser's own words do not name the commonest slips of typing and pasting.
std::string hint_for(std::string_view text, const toml::parse_error& error) {
  for (std::size_t line = 1; line < error.source().begin.line; ++line) {
    text.remove_prefix(text.find('\n') + 1);
  }
  text = text.substr(0, text.find_first_of("\r\n"));
  if (text.find("\u00a0") != std::string_view::npos) {
    return "; the line has a no-break space, which TOML does not take for a space";
  }
  const std::size_t sign = text.find('=');
  if (sign == std::string_view::npos || text.size() > longest_quote ||
      text.find_first_of("\"'", sign) != std::string_view::npos ||
      error.description().find("redefine") != std::string_view::npos) {
    return "";
  }
  return std::string("; in `").append(text).append(
      "`, a name, duration or size needs straight quotes, and a number no commas");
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

Value Value::load(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  std::string text;
  std::array<char, 1 << 16> block{};
  while (in) {  // In blocks, because a pipe has no size to ask for.
    in.read(block.data(), block.size());
    text.append(block.data(), static_cast<std::size_t>(in.gcount()));
    check_size(text.size(), file);
  }
  if (!in.eof()) {
    throw ConfigError(file, 0, "", "cannot read it: " + std::generic_category().message(errno));
  }
  // More likely a failed copy, or a file caught while it is saved, than a wish for the defaults.
  if (text.find_first_not_of(" \t\r\n\xEF\xBB\xBF") == std::string::npos) {
    throw ConfigError(file, 0, "", "the file is empty; to take every default, put a comment in it");
  }
  return parse(text, file);
}

Value Value::parse(std::string_view text, std::string source) {
  check_size(text.size(), source);
  check_depth(text, source);
  try {
    toml::table root = toml::parse(text);
    auto document = std::make_shared<Document>(Document{std::move(source), std::move(root)});
    return Value({document, &document->root, ""});
  } catch (const toml::parse_error& error) {
    throw ConfigError(
        source, error.source().begin.line, "",
        "not valid TOML: " + std::string(error.description()) + hint_for(text, error));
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

}  // namespace config
}  // namespace bulkhead
