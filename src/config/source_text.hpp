#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

// Reads a configuration's text, checks its limits, and explains syntax errors.
namespace bulkhead::config {

/// The most bytes of the text that an error message quotes.
inline constexpr std::size_t longest_quote = 80;

/// Throws `ConfigError` if the file is unreadable, empty or too large.
std::string read_text(const std::filesystem::path& file);

/// Throws `ConfigError` for a text that would cost the parser too much time, memory or stack.
void check_limits(std::string_view text, const std::string& source);

/// A hint to append to the parser's `message` about `line`, or "". It names common mistakes that
/// toml++ does not: missing or curly quotes, commas in a number, and no-break spaces.
std::string hint_for(std::string_view text, std::size_t line, std::string_view message);

}  // namespace bulkhead::config
