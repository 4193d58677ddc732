#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

// prometheus-cpp writes Prometheus's text format but cannot read it, and Debian has no C or C++
// library that can.
namespace bulkhead::cli {

/// Its message is only the cause. `parse_metrics` adds the source, and the line or the lane.
struct MalformedMetrics : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Sample {
  std::string_view name;
  std::map<std::string_view, std::string> labels{};
  double value = 0;
};

/// The first word of a line, which for a sample is its name.
std::string_view sample_name(std::string_view line);

/// Reads `name{label="value",...} number [timestamp]`, or throws `MalformedMetrics`. The result has
/// views into the line.
Sample parse_sample(std::string_view line);

/// A number as that format writes it, "+Inf" included.
std::optional<double> parse_number(std::string_view text);

}  // namespace bulkhead::cli
