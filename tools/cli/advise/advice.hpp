#pragma once

#include "advise/observation.hpp"

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// Its sentences are `printable` already.
struct Finding {
  std::string kind{};  ///< For scripts, such as "too_small".
  std::string lane{};  ///< Empty if it is about the whole executor.
  std::string headline{};
  std::string evidence{};
  std::string remedy{};
};

/// The options to turn on in a lane, beside its size.
struct Safeguards {
  bool fair = false;
  std::optional<std::chrono::nanoseconds> target_wait{};
  std::optional<int> min_concurrency{};
  std::optional<std::size_t> max_bytes{};

  bool operator==(const Safeguards&) const = default;
};

struct LaneChange {
  std::string lane{};
  Size from{};
  Size to{};
  Safeguards safeguards{};

  [[nodiscard]] bool changes_anything() const { return from != to || safeguards != Safeguards(); }
};

struct Advice {
  std::vector<Finding> findings{};
  std::optional<LaneChange> each{};
  std::vector<LaneChange> lanes{};
  std::optional<int> shared_workers{};

  [[nodiscard]] bool changes_anything() const { return each || !lanes.empty() || shared_workers; }
};

/// Finds nothing for a well sized executor. docs/tuning.md gives the rules. Throws
/// `std::runtime_error` if there was too little traffic to judge by, and nothing is stuck.
Advice advise(const Observation& observation);

}  // namespace bulkhead::cli
