#pragma once

#include <bulkhead/detail/export.hpp>

#include <chrono>
#include <climits>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Strict reading of TOML. Only value.cpp includes toml++, which is slow to compile.
namespace bulkhead::config {

class Value;

/// One field that a table may have.
struct Field {
  std::string_view name;
  std::function<void(const Value&)> read;
};
using Fields = std::vector<Field>;

/// A value that knows its file, line and field. Each call throws `ConfigError` with all three if
/// the value is not what it asks for.
class BULKHEAD_API Value {
 public:
  /// These give the root table.
  static Value load(const std::filesystem::path& file);
  static Value parse(std::string_view text, std::string source);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] int integer(int least = INT_MIN, int most = INT_MAX) const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] std::chrono::nanoseconds duration() const;
  [[nodiscard]] std::size_t bytes() const;
  /// The index of this string in `names`.
  [[nodiscard]] std::size_t choice(const std::vector<std::string_view>& names) const;
  /// A string, or the decimal text of an integer.
  [[nodiscard]] std::string key() const;
  [[nodiscard]] std::vector<Value> list() const;
  /// Hands each entry of this table to its field. An entry that has none is an error.
  void read(const Fields& fields) const;

  [[noreturn]] void fail(const std::string& cause) const;
  /// Fails at a path below this value, such as "lanes[2].keys". If the file does not go that
  /// deep, the line is that of the nearest table.
  [[noreturn]] void fail_at(const std::string& path, const std::string& cause) const;

 private:
  struct Place;
  explicit Value(Place place);
  [[noreturn]] void expected(const std::string& what) const;

  std::shared_ptr<const Place> place_;
};

/// `text` as a TOML string on one line. Throws `std::invalid_argument` if it is not UTF-8.
BULKHEAD_API std::string quoted(std::string_view text);

}  // namespace bulkhead::config
