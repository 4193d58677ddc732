#pragma once

#include "load/result.hpp"

#include <string>

namespace bulkhead::cli {

/// A page that needs no other file, no script and no network.
std::string html_report(const LoadResult& result);

}  // namespace bulkhead::cli
