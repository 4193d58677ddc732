#pragma once

#include <chrono>
#include <cstdint>
#include <string>

// The subcommands. Each throws `ConfigError` or `std::invalid_argument` for a mistake of the
// user's, and another `std::exception` if the work fails. An empty path means no file.
namespace bulkhead::cli {

struct LoadArguments {
  std::string scenario;
  std::string config;
  std::string report;
  std::string save;
  bool no_compare = false;
  bool simulate = false;
  bool json = false;
};
void load_command(const LoadArguments& arguments);

inline constexpr std::chrono::seconds default_timeout{10};

struct TopArguments {
  std::string url;
  std::string status;
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  std::chrono::nanoseconds timeout = default_timeout;
  std::uint64_t count = 0;  ///< 0 goes on until it is interrupted.
  bool json = false;
};
void top_command(const TopArguments& arguments);

struct AdviseArguments {
  std::string source;
  std::string status;
  std::string executor;
  std::string config;
  std::string output;
  std::chrono::nanoseconds window = std::chrono::seconds(10);
  std::chrono::nanoseconds timeout = default_timeout;
  bool json = false;
};
/// True if it found anything.
bool advise_command(const AdviseArguments& arguments);

}  // namespace bulkhead::cli
