#include "prometheus/labels.hpp"

#include <bulkhead/prometheus_series.hpp>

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

}  // namespace

std::string label_for(std::string_view name) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string label;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t length = at == 0 && name == folded_lane ? 0 : allowed_length(name.substr(at));
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(name[at++]);
      label.append(byte_marker).append({hex[byte / hex.size()], hex[byte % hex.size()]});
    } else {
      label.append(name.substr(at, length));
      at += length;
    }
  }
  return label;
}

}  // namespace bulkhead::series
