#include <bulkhead/config_units.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>

namespace bulkhead::config {
namespace {

struct Unit {
  std::array<std::string_view, 6> names;  // Lower case. `duration_text` writes the first.
  std::int64_t size;
};

constexpr std::int64_t second = 1'000'000'000;
constexpr std::array time_units{
    Unit{{"d", "day", "days"}, 86'400 * second},
    Unit{{"h", "hr", "hrs", "hour", "hours"}, 3'600 * second},
    Unit{{"m", "min", "mins", "minute", "minutes"}, 60 * second},
    Unit{{"s", "sec", "secs", "second", "seconds"}, second},
    Unit{{"ms", "msec", "millisecond", "milliseconds"}, 1'000'000},
    Unit{{"us", "\u00b5s", "\u03bcs", "usec", "microsecond", "microseconds"}, 1'000},
    Unit{{"ns", "nsec", "nanosecond", "nanoseconds"}, 1},
};

constexpr std::array size_units{
    Unit{{"b", "byte", "bytes"}, 1}, Unit{{"kb"}, 1'000},         Unit{{"kib", "k"}, 1 << 10},
    Unit{{"mb"}, 1'000'000},         Unit{{"mib", "m"}, 1 << 20}, Unit{{"gb"}, 1'000'000'000},
    Unit{{"gib", "g"}, 1 << 30},
};

constexpr std::string_view digits = "0123456789.";
constexpr std::string_view spaces = " \t";
constexpr std::string_view no_break_space = "\u00a0";

/// Removes and returns the first `length` bytes, and drops the spaces that follow.
std::string_view take(std::string_view& text, std::size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(std::min(text.find_first_not_of(spaces, taken.size()), text.size()));
  text.remove_prefix(text.starts_with(no_break_space) ? no_break_space.size() : 0);
  return taken;
}

const Unit* find_unit(std::span<const Unit> units, std::string_view typed) {
  std::string name(typed);
  for (char& letter : name) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  const auto unit = std::ranges::find_if(
      units, [&](const Unit& each) { return std::ranges::count(each.names, name) != 0; });
  return name.empty() || unit == units.end() ? nullptr : &*unit;
}

/// The sum of one or more terms, each a number and a unit.
std::optional<std::int64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  long double total = 0;
  take(text, 0);
  do {
    const std::string_view number = take(text, text.find_first_not_of(digits));
    const Unit* unit = find_unit(units, take(text, text.find_first_of("0123456789. \t")));
    long double count = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), count);
    if (unit == nullptr || error != std::errc() || end != number.end()) {
      return std::nullopt;
    }
    total += count * static_cast<long double>(unit->size);
  } while (!text.empty());
  if (total > static_cast<long double>(INT64_MAX)) {
    return std::nullopt;
  }
  return std::llround(total);
}

}  // namespace

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  return std::optional<std::chrono::nanoseconds>(parse_quantity(text, time_units));
}

std::optional<std::size_t> parse_size(std::string_view text) {
  return parse_quantity(text, size_units);
}

std::string duration_text(std::chrono::nanoseconds duration) {
  const Unit& unit = *std::ranges::find_if(
      time_units, [&](const Unit& each) { return duration.count() % each.size == 0; });
  return std::to_string(duration.count() / unit.size).append(unit.names.front());
}

}  // namespace bulkhead::config
