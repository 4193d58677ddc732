#include "prometheus/labels.hpp"

#include <bulkhead/prometheus_series.hpp>

#include <algorithm>
#include <cwchar>
#include <locale>

namespace bulkhead::series {
namespace {

/// U+FFFD. A byte that a label may not hold is written as this marker and two hex digits.
inline constexpr std::string_view byte_marker = "\xEF\xBF\xBD";

/// Tabs and line feeds are text. Other control characters would drive the terminal of someone who
/// reads the metrics with curl.
bool is_allowed(char32_t character) {
  const bool control = character < U' ' || (character >= 0x7f && character < 0xa0);
  const bool surrogate = character >= 0xd800 && character < 0xe000;
  return character == U'\n' || character == U'\t' ||
         (!control && !surrogate && character != U'\uFFFD');
}

/// The length in bytes of the first character if it is allowed, or else 0.
std::size_t allowed_length(std::string_view text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const std::string_view head = text.substr(0, 4);
  const std::u8string bytes(head.begin(), head.end());
  std::mbstate_t state{};
  const char8_t* next = nullptr;
  char32_t character = 0;
  char32_t* written = nullptr;
  std::use_facet<Decoder>(std::locale::classic())
      .in(state, bytes.data(), bytes.data() + bytes.size(), next, &character, &character + 1,
          written);
  return is_allowed(character) ? static_cast<std::size_t>(next - bytes.data()) : 0;
}

std::string escaped_byte(char character) {
  constexpr std::string_view hex = "0123456789abcdef";
  const auto byte = static_cast<unsigned char>(character);
  return std::string(byte_marker).append({hex[byte / hex.size()], hex[byte % hex.size()]});
}

}  // namespace

std::string as_text(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = allowed_length(bytes);
    text += length == 0 ? escaped_byte(bytes.front()) : std::string(bytes.substr(0, length));
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string label_for(std::string_view name) {
  return name == folded_lane ? escaped_byte(name.front()).append(name.substr(1)) : as_text(name);
}

}  // namespace bulkhead::series
