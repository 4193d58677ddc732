#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

// Each call throws a `std::runtime_error` that names the file and the cause.
namespace bulkhead::cli {

/// The limit on a load result and on metrics, from a file or a server.
inline constexpr std::size_t max_input_bytes = 128'000'000;

/// "-" is standard input.
std::string read_file(const std::string& path);

/// Finds a bad path before a long run, and leaves what is there alone. An empty path passes, and
/// one of the `inputs` throws `std::invalid_argument`.
void check_output(const std::string& path, std::initializer_list<std::string> inputs);

void write_file(const std::string& path, std::string_view text);

/// To standard output, at once.
void print(std::string_view text);

}  // namespace bulkhead::cli
