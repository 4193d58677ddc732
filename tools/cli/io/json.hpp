#pragma once

#include "advise/advice.hpp"
#include "load/result.hpp"
#include "top/view.hpp"

#include <string>
#include <vector>

// All the JSON is in one file, because the library is slow to compile. Each result is one line of
// ASCII.
namespace bulkhead::cli {

std::string json_text(const LoadResult& result);
std::string json_text(const std::vector<LaneView>& lanes);
std::string json_text(const Advice& advice, const std::string& toml);

/// Throws a `std::runtime_error` that names `source` if the text is not a load result.
LoadResult parse_load_result(const std::string& text, const std::string& source);

}  // namespace bulkhead::cli
