#pragma once

#include <cstddef>
#include <optional>
#include <string>

// Reading load results and metrics, and the limits that both formats share.
namespace bulkhead::cli {

/// The limit on a load result and on metrics, from a file or a server.
inline constexpr std::size_t max_input_bytes = 128'000'000;

/// The limit on a number in either. No product or quotient of a few such numbers overflows.
inline constexpr double max_input_number = 1e18;

/// Empty unless `value` is from 0 to `most`. A value below 1e-18 becomes 0, so that dividing by it
/// cannot give infinity.
inline std::optional<double> in_range(double value, double most = max_input_number) {
  if (!(value >= 0 && value <= most)) {
    return std::nullopt;
  }
  return value < 1 / max_input_number ? 0 : value;
}

/// "-" is standard input. Throws a `std::runtime_error` that names the file and the cause.
std::string read_file(const std::string& path);

}  // namespace bulkhead::cli
