#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/options.hpp>

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

// `Options` from TOML. Link to `bulkhead::config`. docs/configuration.md describes the format.
namespace bulkhead {

/// A larger file or text is refused before it is parsed.
inline constexpr std::size_t max_config_bytes = 16'000'000;

/// A configuration that cannot be used. The message is one line: "FILE:LINE: FIELD: the cause".
class BULKHEAD_API ConfigError : public std::runtime_error {
 public:
  ConfigError(std::string file, std::size_t line, std::string field, const std::string& cause);

  [[nodiscard]] const std::string& file() const noexcept { return file_; }
  /// Counts from 1. It is 0 if the fault is with the whole file.
  [[nodiscard]] std::size_t line() const noexcept { return line_; }
  /// Such as "lanes[2].max_wait". Empty if the file could not be read or is not TOML.
  [[nodiscard]] const std::string& field() const noexcept { return field_; }

 private:
  std::string file_;
  std::size_t line_;
  std::string field_;
};

/// Reads a TOML file. The result has passed `validate`, and its hooks are unset. Throws
/// `ConfigError` for a file that is unreadable, empty or over a limit in docs/configuration.md, and
/// for an unknown field, a wrong type or a bad value.
BULKHEAD_API Options load_options(const std::filesystem::path& file);

/// As `load_options`, from text. Errors name `source` as their file.
BULKHEAD_API Options parse_options(std::string_view toml, std::string source = "<text>");

/// The TOML that reads back as `options`, without the fields that have their default values.
/// Hooks are left out. Throws `std::invalid_argument` for what TOML cannot hold: a partitioner of
/// your own, or a name or key that is not UTF-8.
BULKHEAD_API std::string to_toml(const Options& options);

}  // namespace bulkhead
