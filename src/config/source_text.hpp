#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

// A configuration as text, before it is parsed or when it cannot be.
namespace bulkhead::config {

/// The most bytes of the text that a message repeats.
inline constexpr std::size_t longest_quote = 80;

/// Throws `ConfigError` if the file is unreadable, empty or too large.
std::string read_text(const std::filesystem::path& file);

/// Throws `ConfigError` for a text that is too large or too deep to give to the parser.
void check_limits(std::string_view text, const std::string& source);

/// What to add to the parser's `complaint` about `line`, or nothing. Its own words do not name the
/// commonest slips of typing and pasting.
std::string hint_for(std::string_view text, std::size_t line, std::string_view complaint);

}  // namespace bulkhead::config
