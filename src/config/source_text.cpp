#include "config/source_text.hpp"

#include <bulkhead/config.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <system_error>
#include <vector>

namespace bulkhead::config {
namespace {

void check_size(std::size_t bytes, const std::string& source) {
  if (bytes > max_config_bytes) {
    throw ConfigError(source, 0, "", "larger than the limit of 16 MB");
  }
}

/// Where the string that opens at `start` ends. The parser reads nothing past one that is not
/// closed.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  const char quote = text[start];
  const std::string_view triple = quote == '"' ? R"(""")" : "'''";
  const std::string_view closing = triple.substr(0, text.substr(start).starts_with(triple) ? 3 : 1);
  for (std::size_t at = start + closing.size();
       at < text.size() && (closing == triple || text[at] != '\n'); ++at) {
    if (text.substr(at).starts_with(closing)) {
      return closing == triple ? text.find_first_not_of(quote, at) : at + 1;
    }
    at += quote == '"' && text[at] == '\\' ? 1 : 0;
  }
  return text.size();
}

/// toml++ recurses once for each part of a dotted key, until the stack runs out. A key inside a
/// list or an inline table is as deep as those around it, and then its own dots.
void check_depth(std::string_view text, const std::string& source) {
  constexpr std::uint16_t most_dots = 256;
  std::uint16_t dots = 0;
  std::vector<std::uint16_t> outer_dots;  // For each open bracket.
  for (std::size_t at = 0; at < text.size();) {
    const char byte = text[at++];
    if (byte == '"' || byte == '\'') {
      at = end_of_string(text, at - 1);
    } else if (byte == '#') {
      at = text.find('\n', at);
    } else if (byte == '[' || byte == '{') {
      outer_dots.push_back(dots);
    } else if ((byte == ']' || byte == '}') && !outer_dots.empty()) {
      outer_dots.pop_back();
    } else if (byte == ',' || byte == '\n') {
      dots = outer_dots.empty() ? 0 : outer_dots.back();
    } else if (byte == '.') {
      ++dots;
    }
    if (dots > most_dots) {
      const auto line = std::ranges::count(text.substr(0, at), '\n') + 1;
      throw ConfigError(source, static_cast<std::size_t>(line), "",
                        "a dotted key has more than 256 parts");
    }
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& file) {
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
  return text;
}

void check_limits(std::string_view text, const std::string& source) {
  check_size(text.size(), source);
  check_depth(text, source);
}

std::string hint_for(std::string_view text, std::size_t line, std::string_view complaint) {
  for (std::size_t passed = 1; passed < line; ++passed) {
    text.remove_prefix(text.find('\n') + 1);
  }
  text = text.substr(0, text.find_first_of("\r\n"));
  if (text.find("\u00a0") != std::string_view::npos) {
    return "; the line has a no-break space, which TOML does not take for a space";
  }
  const std::size_t sign = text.find('=');
  if (sign == std::string_view::npos || text.size() > longest_quote ||
      text.find_first_of("\"'", sign) != std::string_view::npos ||
      complaint.find("redefine") != std::string_view::npos) {
    return "";
  }
  return std::string("; in `").append(text).append(
      "`, a name, duration or size needs straight quotes, and a number no commas");
}

}  // namespace bulkhead::config
