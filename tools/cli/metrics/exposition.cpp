#include "metrics/exposition.hpp"

#include <algorithm>
#include <charconv>

namespace bulkhead::cli {
namespace {

class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  bool skip(char expected) {
    skip_blanks();
    const bool found = rest_.starts_with(expected);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  std::string_view word() {
    skip_blanks();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\r{}=,\""));
    rest_.remove_prefix(word.size());
    return word;
  }

  /// What follows an opening quote, up to the closing one.
  std::optional<std::string> rest_of_string() {
    std::string text;
    for (std::size_t at = 0; at < rest_.size(); ++at) {
      if (rest_[at] == '"') {
        rest_.remove_prefix(at + 1);
        return text;
      }
      const bool escaped = rest_[at] == '\\' && at + 1 < rest_.size();
      at += escaped ? 1 : 0;
      text += escaped && rest_[at] == 'n' ? '\n' : rest_[at];
    }
    return std::nullopt;
  }

  [[nodiscard]] bool at_end() const {
    return rest_.find_first_not_of(" \t\r") == std::string_view::npos;
  }

 private:
  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
  }

  std::string_view rest_;
};

bool read_labels(Cursor& cursor, Sample& sample) {
  constexpr std::size_t max_labels = 64;
  while (!cursor.skip('}')) {
    if (sample.labels.size() == max_labels) {
      throw MalformedMetrics("the sample passes the limit of 64 labels");
    }
    const std::string_view name = cursor.word();
    if (name.empty() || !cursor.skip('=') || !cursor.skip('"')) {
      return false;
    }
    std::optional<std::string> value = cursor.rest_of_string();
    if (!value || !sample.labels.emplace(name, std::move(*value)).second) {
      return false;
    }
    if (!cursor.skip(',')) {
      return cursor.skip('}');
    }
  }
  return true;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string_view sample_name(std::string_view line) { return Cursor(line).word(); }

Sample parse_sample(std::string_view line) {
  Cursor cursor(line);
  Sample sample{cursor.word()};
  if (cursor.skip('{') && !read_labels(cursor, sample)) {
    throw MalformedMetrics("the labels are malformed");
  }
  const std::optional<double> value = parse_number(cursor.word());
  const std::string_view timestamp = cursor.word();
  if (!value || !(timestamp.empty() || parse_number(timestamp)) || !cursor.at_end()) {
    throw MalformedMetrics("expected a number after the labels, such as 1234.5");
  }
  sample.value = *value;
  return sample;
}

}  // namespace bulkhead::cli
