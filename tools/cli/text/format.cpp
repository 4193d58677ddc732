#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace bulkhead::cli {

std::string printable(std::string_view text) {
  // fmt writes a string literal. Drop its quotes, and unescape quotes and backslashes.
  const std::string literal = fmt::format("{:?}", text);
  std::string result;
  for (std::size_t at = 1; at + 1 < literal.size(); ++at) {
    if (literal[at] == '\\' && (literal[at + 1] == '"' || literal[at + 1] == '\\')) {
      ++at;
    }
    result += literal[at];
  }
  return result;
}

std::string abbreviated(std::string_view text, std::size_t kept) {
  if (text.size() <= 2 * kept + 3) {
    return printable(text);
  }
  const auto start_of_character = [&](std::size_t at) {
    const std::size_t earliest = at - 3;  // UTF-8 has at most three continuation bytes.
    while (at > earliest && (static_cast<unsigned char>(text[at]) & 0xC0U) == 0x80U) {
      --at;
    }
    return at;
  };
  return printable(text.substr(0, start_of_character(kept))) + "..." +
         printable(text.substr(start_of_character(text.size() - kept)));
}

std::string time_text(double seconds) {
  if (seconds == 0) {
    return "0";
  }
  if (seconds > 0 && seconds < 1e-9) {
    return "<0.001 us";
  }
  if (seconds >= 99.95) {
    return number_text(seconds) + " s";
  }
  if (seconds >= 0.9995) {
    return fmt::format("{:.3g} s", seconds);
  }
  return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3)
                              : fmt::format("{:.3g} us", seconds * 1e6);
}

std::string number_text(double number) {
  if (number < 9.95 || number >= 1e15) {
    return number > 0 && number < 0.01 ? "<0.01" : fmt::format("{:.2g}", number);
  }
  std::string digits = fmt::format("{:.0f}", number);
  for (std::size_t at = digits.size(); at > 3;) {
    at -= 3;
    digits.insert(at, 1, ',');
  }
  return digits;
}

std::string counted(double number, std::string_view noun) {
  const std::string digits = number_text(number);
  return fmt::format("{} {}{}", digits, noun, digits == "1" ? "" : "s");
}

std::string percent_text(double ratio) {
  const double percent = 100 * ratio;
  if (percent > 0 && percent < 0.1) {
    return "<0.1%";
  }
  if (percent > 99 && percent < 100) {
    return fmt::format("{:.1f}%", std::min(percent, 99.9));
  }
  return number_text(std::round(percent * 10) / 10) + "%";
}

std::string wrapped(std::string_view text, std::string_view indent) {
  const std::size_t room = 80 - indent.size();
  std::string lines;
  while (!text.empty()) {
    std::size_t end = text.size() <= room ? text.size() : text.rfind(' ', room);
    end = std::min(end == std::string_view::npos ? text.find(' ') : end, text.size());
    lines.append(indent).append(text.substr(0, end)).append("\n");
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace bulkhead::cli
