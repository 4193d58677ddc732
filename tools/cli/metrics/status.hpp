#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The parts of a server's status page that the command uses. The fields are those of its JSON.
namespace bulkhead::cli {

struct KeyStatus {
  std::string key{};
  std::uint64_t active = 0;
  std::uint64_t pending = 0;
  std::uint64_t refused = 0;
};

struct HotKeyStatus {
  std::string key{};
  double share = 0;
};

struct LaneStatus {
  std::string name{};
  std::string trouble{};
  int slots_in_use = 0;
  int limit = 0;
  std::uint64_t pending = 0;
  std::uint64_t refused = 0;
  std::uint64_t dropped = 0;
  std::uint64_t failed = 0;
  std::vector<KeyStatus> keys{};
  std::vector<HotKeyStatus> hot_keys{};  ///< Heaviest first.
};

struct TaskStatus {
  std::string lane{};
  std::string key{};
  std::string label{};
  double age_seconds = 0;
  int thread = 0;
  bool in_callback = false;
  bool stuck = false;
};

struct ExecutorStatus {
  std::string name{};
  std::vector<LaneStatus> lanes{};    ///< Only the worst, and those first.
  std::vector<TaskStatus> running{};  ///< Oldest first.
};

struct StatusPage {
  std::vector<ExecutorStatus> executors{};
};

}  // namespace bulkhead::cli
