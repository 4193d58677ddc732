#pragma once

#include <bulkhead/detail/export.hpp>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Durations and sizes as people write them. Case and spaces do not matter. Link to
// `bulkhead::config`.
namespace bulkhead::config {

/// "250ms", "1.5 s" or "1m30s". Empty if the text is not one, or is over 290 years.
BULKHEAD_API std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// "256KiB" or "1.5 MB". Empty if the text is not one.
BULKHEAD_API std::optional<std::size_t> parse_size(std::string_view text);

/// The exact duration, in the largest unit that divides it: "90s".
BULKHEAD_API std::string duration_text(std::chrono::nanoseconds duration);

}  // namespace bulkhead::config
