#include "config/source_text.hpp"

#include <bulkhead/config.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <optional>
#include <system_error>
#include <unordered_set>

namespace bulkhead::config {
namespace {

void check_size(std::size_t bytes, const std::string& source) {
  if (bytes > max_config_bytes) {
    throw ConfigError(source, 0, "", "larger than the limit of 16 MB");
  }
}

/// The offset just past the string that opens at `start`. For an unclosed string it is the end of
/// the text, because the parser stops there with an error.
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

/// Bounds the parser's work in one pass over the text. toml++ recurses for each part of a dotted
/// key, searches linearly among the tables that dotted keys and headers have made, and allocates
/// about 100 bytes for each value. A valid file has at most 13 dots in its keys, and 3 headers.
class StructureCheck {
 public:
  StructureCheck(std::string_view text, const std::string& source) : text_(text), source_(source) {}

  void run() {
    while (at_ < text_.size()) {
      const char byte = text_[at_++];
      if (byte == '"' || byte == '\'') {
        at_ = end_of_string(text_, at_ - 1);
      } else if (byte == '#') {
        at_ = text_.find('\n', at_);
      } else if (byte == '\n' && brackets_.empty()) {
        in_key_ = true;
        header_start_.reset();
      } else if (in_key_) {
        scan_key(byte);
      } else {
        scan_value(byte);
      }
    }
  }

 private:
  static constexpr std::size_t max_dots = 256;
  static constexpr std::size_t max_headers = 256;
  static constexpr std::size_t max_tables = 200'000;  // Room for 65,536 lanes and as many tenants.
  static constexpr std::size_t max_values = 2'000'000;

  void scan_key(char byte) {
    if (byte == '.') {
      require(++dots_ <= max_dots, "256 dots in all its keys");
    } else if (byte == '=') {
      in_key_ = false;
      count_value();
    } else if (byte == '[' && !header_start_) {
      header_start_ = at_;
      count_table();
    } else if (byte == ']' && header_start_) {
      headers_.insert(text_.substr(*header_start_, at_ - *header_start_));
      header_start_.reset();
      require(headers_.size() <= max_headers, "256 different table headers");
    } else if (byte == '}') {
      close_bracket();
    }
  }

  void scan_value(char byte) {
    if (byte == '[' || byte == '{') {
      brackets_ += byte;
    }
    if (byte == '{') {
      count_table();
    }
    if (byte == '[' || byte == '{' || byte == ',') {
      in_key_ = brackets_.ends_with('{');
      if (!in_key_) {
        count_value();  // An item of a list follows.
      }
    } else if (byte == ']' || byte == '}') {
      close_bracket();
    }
  }

  void close_bracket() {
    in_key_ = false;
    if (!brackets_.empty()) {
      brackets_.pop_back();
    }
  }

  void count_table() { require(++tables_ <= max_tables, "200,000 tables"); }
  void count_value() { require(++values_ <= max_values, "2 million values"); }

  void require(bool within_limit, std::string_view limit) const {
    if (!within_limit) {
      const auto line = std::ranges::count(text_.substr(0, at_), '\n') + 1;
      throw ConfigError(source_, static_cast<std::size_t>(line), "",
                        std::string("the file passes the limit of ").append(limit));
    }
  }

  std::string_view text_;
  const std::string& source_;
  std::size_t at_ = 0;
  bool in_key_ = true;    // In a key or a table header, and not in a value.
  std::string brackets_;  // The opening bracket of each list and inline table around `at_`.
  std::optional<std::size_t> header_start_;
  std::unordered_set<std::string_view> headers_;
  std::size_t dots_ = 0;
  std::size_t tables_ = 0;
  std::size_t values_ = 0;
};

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
  // An empty file is usually a failed copy or a save in progress, so it must not mean "defaults".
  if (text.find_first_not_of(" \t\r\n\xEF\xBB\xBF") == std::string::npos) {
    throw ConfigError(file, 0, "", "the file is empty; to take every default, put a comment in it");
  }
  return text;
}

void check_limits(std::string_view text, const std::string& source) {
  check_size(text.size(), source);
  StructureCheck(text, source).run();
}

std::string hint_for(std::string_view text, std::size_t line, std::string_view message) {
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
      message.find("redefine") != std::string_view::npos) {
    return "";
  }
  return std::string("; in `").append(text).append(
      "`, a name, duration or size needs straight quotes, and a number no commas");
}

}  // namespace bulkhead::config
