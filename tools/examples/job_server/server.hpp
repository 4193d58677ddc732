#pragma once

#include <optional>
#include <string>

namespace job_server {

struct Settings {
  std::string config{};
  std::string address = "127.0.0.1";
  unsigned short port = 8080;
  int grace_ms = 10'000;
  std::optional<std::string> database{};
};

/// Serves until SIGTERM or SIGINT, then drains. Throws if it cannot start.
void serve(const Settings& settings);

}  // namespace job_server
