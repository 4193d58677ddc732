#include <bulkhead/config.hpp>

#include <algorithm>
#include <utility>

namespace bulkhead {
namespace {

std::string locate(const std::string& file, std::size_t line, const std::string& field) {
  return file + (line == 0 ? "" : ":" + std::to_string(line)) + ": " +
         (field.empty() ? "" : field + ": ");
}

/// Replaces control characters, because a message may quote the file and is often logged.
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

}  // namespace bulkhead
