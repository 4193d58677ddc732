#pragma once

#include "advise/advice.hpp"
#include "load/result.hpp"
#include "metrics/culprits.hpp"
#include "metrics/status.hpp"
#include "top/view.hpp"

#include <cstddef>
#include <string>
#include <vector>

// All the JSON is in one file, because the library is slow to compile. Each result is one line of
// ASCII.
namespace bulkhead::cli {

std::string json_text(const LoadResult& result);
std::string json_text(const std::vector<LaneView>& lanes,
                      const std::vector<Culprit>& culprits = {});
std::string json_text(const Advice& advice, const std::string& toml);

/// A load result is 6 levels deep. The largest has 65,536 lanes and tenants, and 6 million values.
struct JsonLimits {
  std::size_t depth = 16;
  std::size_t items = 65'536;  ///< In one list or object.
  std::size_t values = 7'000'000;
};

/// Throws a `std::runtime_error` that names `source` if the text is not a load result, has a
/// number out of range, or is over a limit.
LoadResult parse_load_result(const std::string& text, const std::string& source,
                             const JsonLimits& limits = {});

/// Likewise for a server's status page. Fields that it does not know are skipped.
StatusPage parse_status(const std::string& text, const std::string& source);

}  // namespace bulkhead::cli
