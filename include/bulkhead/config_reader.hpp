#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/options.hpp>

#include <chrono>
#include <climits>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Strict reading of TOML, for a format that adds its own fields to a configuration, as the
// scenarios of `bulkhead load` do. Link to `bulkhead::config`.
namespace bulkhead::config {

class Value;

/// One field that a table may have.
struct Field {
  std::string_view name;
  std::function<void(const Value&)> read;
};
using Fields = std::vector<Field>;

/// A TOML value with its file, line and field. An accessor throws a `ConfigError` that names all
/// three if the value has the wrong type or is out of range.
class BULKHEAD_API Value {
 public:
  /// Both return the root table.
  static Value load(const std::filesystem::path& file);
  static Value parse(std::string_view text, std::string source);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int integer(int least = INT_MIN, int most = INT_MAX) const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] std::chrono::nanoseconds duration() const;
  [[nodiscard]] std::size_t bytes() const;
  /// The index of this string in `names`.
  [[nodiscard]] std::size_t choice(const std::vector<std::string_view>& names) const;
  /// A string, or the decimal text of an integer.
  [[nodiscard]] std::string key() const;
  [[nodiscard]] std::vector<Value> list() const;
  /// Passes each entry of this table to the field of its name. An unknown name is an error.
  void read(const Fields& fields) const;

  [[noreturn]] void fail(const std::string& cause) const;
  /// Fails at a path below this value, such as "lanes[2].keys". If the file lacks that path,
  /// the error gives the line of the nearest enclosing table.
  [[noreturn]] void fail_at(const std::string& path, const std::string& cause) const;

 private:
  struct Node;
  explicit Value(Node node);
  [[noreturn]] void expected(const std::string& what) const;

  std::shared_ptr<const Node> node_;
};

/// Reads and validates the options in `root`, which may also have the fields in `more`.
BULKHEAD_API Options read_options(const Value& root, const Fields& more = {});

/// `text` as a TOML string on one line. Throws `std::invalid_argument` if it is not UTF-8.
BULKHEAD_API std::string quoted(std::string_view text);

}  // namespace bulkhead::config
