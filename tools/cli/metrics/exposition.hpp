#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

// prometheus-cpp writes Prometheus's text format but cannot read it, and Debian has no C or C++
// library that can.
namespace bulkhead::cli {

struct Sample {
  std::string_view name;
  std::map<std::string_view, std::string> labels{};
  double value = 0;
};

/// Reads `name{label="value",...} number [timestamp]`. Empty if the line is not that. The result
/// has views into the line.
std::optional<Sample> parse_sample(std::string_view line);

/// A number as that format writes it, "+Inf" included.
std::optional<double> parse_number(std::string_view text);

}  // namespace bulkhead::cli
