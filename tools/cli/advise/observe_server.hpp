#pragma once

#include "advise/observation.hpp"
#include "metrics/scrape.hpp"

namespace bulkhead::cli {

/// The advisor's input, from an executor's counters, over the time that they cover.
Observation observe(const ScrapedExecutor& executor);

}  // namespace bulkhead::cli
