#pragma once

#include "advise/observation.hpp"
#include "metrics/scrape.hpp"

namespace bulkhead::cli {

/// What the advisor needs from an executor's counters, over the time that they cover.
Observation observe(const ScrapedExecutor& executor);

}  // namespace bulkhead::cli
