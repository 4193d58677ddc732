#pragma once

#include "advise/observation.hpp"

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

struct Resize {
  std::string lane{};
  Size from{};
  Size to{};
};

/// A new lane for one key.
struct Pin {
  std::string key{};  ///< Empty if unknown.
  std::string partition{};
  Size size{};
};

struct Advice {
  std::vector<Finding> findings{};
  std::optional<Resize> each{};
  std::vector<Resize> lanes{};
  std::vector<Pin> pins{};
  std::optional<int> shared_workers{};

  [[nodiscard]] bool changes_anything() const {
    return each || !lanes.empty() || !pins.empty() || shared_workers;
  }
};

/// Finds nothing for a well sized executor. docs/tuning.md gives the rules. Throws
/// `std::runtime_error` if there was too little traffic to judge by.
Advice advise(const Observation& observation);

}  // namespace bulkhead::cli
