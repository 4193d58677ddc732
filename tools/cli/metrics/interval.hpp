#pragma once

#include "metrics/scrape.hpp"

namespace bulkhead::cli {

/// `after`, with counters that cover only the time since `before`. The counters of an executor that
/// is new or has restarted stay as they are.
Scrape since(const Scrape& before, Scrape after);

}  // namespace bulkhead::cli
