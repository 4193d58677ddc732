#pragma once

#include <optional>
#include <string>
#include <vector>

// Sends the same open-loop traffic to several job servers, and records how each answers.
namespace database_load {

struct Target {
  std::string name;
  int port;           ///< On 127.0.0.1.
  bool has_deadline;  ///< Whether its requests tell the server of the client's patience.
};

struct Traffic {
  int seconds = 24;
  double rate = 150;
  int patience_ms = 500;
};

struct Answer {
  double time;  ///< Seconds since the start.
  double latency;
  long status;  ///< 0 if no response came.
};

struct Recording {
  std::string name;
  std::vector<Answer> answers{};
  std::vector<std::optional<double>> limits{};  ///< The database lane's, one for each second.
};

/// Returns when every request has an answer or has timed out.
std::vector<Recording> run_load(const std::vector<Target>& targets, const Traffic& traffic);

}  // namespace database_load
