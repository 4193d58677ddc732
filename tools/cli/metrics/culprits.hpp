#pragma once

#include "metrics/scrape.hpp"

#include <string>
#include <vector>

namespace bulkhead::cli {

/// What is behind an executor's trouble. The fields are those of `top`'s JSON, and are empty or
/// zero where they do not apply or are unknown.
struct Culprit {
  std::string kind{};  ///< "shared_workers_stuck", "stuck", "folded", "hot_key" or "long_task".
  std::string executor{};
  std::string lane{};
  std::string text{};  ///< A sentence that is `printable` already.
  std::string key{};
  std::string label{};
  double age_seconds = 0;
  int thread = 0;
};

/// In the order of the kinds above. Without a status page it finds only what the metrics show:
/// stuck lanes and stuck shared workers.
std::vector<Culprit> culprits_in(const ScrapedExecutor& executor);

}  // namespace bulkhead::cli
